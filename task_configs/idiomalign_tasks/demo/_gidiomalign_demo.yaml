group: gidiomalign_demo
task:
  - gidiomalign_demo_mcq
  - gidiomalign_demo_gen
metadata:
  version: 1
