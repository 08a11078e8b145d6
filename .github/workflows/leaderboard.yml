# Takes submissions by pull request and publishes the leaderboard. See docs/leaderboard.md.
name: Leaderboard

on:
  # Not pull_request_target: a stranger's pull request must get no secret and no token that can write.
  pull_request:
    paths: ["submissions/**"]
  push:
    branches: [main]
    paths: ["submissions/**"]
  workflow_dispatch:

permissions: {}

concurrency:
  group: leaderboard-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  # Named, so that a failed download stops the job instead of leaving cosines unchecked.
  IDIOMALIGN_EMBEDDER: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2

defaults:
  run:
    shell: bash

jobs:
  verify:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - name: Check out the verifier from the base branch
        uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: trusted
          persist-credentials: false
      - name: Check out the pull request, as data
        uses: actions/checkout@v6
        with:
          path: incoming
          fetch-depth: 2
          persist-credentials: false
      - name: Allow only new files in new submission folders
        working-directory: incoming
        run: |
          git diff --no-renames --raw HEAD^ HEAD > ../changes
          name='[A-Za-z0-9][A-Za-z0-9._-]*'
          file='(submission\.json|\.idiomalign-files|evidence/[a-z0-9_]+\.jsonl|\.eval_results/[a-z0-9_]+\.yaml)'
          if grep -Evq "^:000000 100644 [0-9a-f]+ [0-9a-f]+ A[[:space:]]submissions/$name/$file$" ../changes; then
            echo "A submission may only add the files that 'idiomalign submit' wrote, in submissions/NAME/."
            exit 1
          fi
          cut -f2 ../changes | cut -d/ -f1,2 | sort -u > ../folders
          while read -r folder; do
            if git cat-file -e "HEAD^:$folder" 2> /dev/null; then
              echo "$folder is taken: choose another name."
              exit 1
            fi
          done < ../folders
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: |
          pip install torch --index-url https://download.pytorch.org/whl/cpu
          pip install "./trusted[hf]"
      - name: Verify
        run: sed 's|^|incoming/|' folders | xargs idiomalign verify

  # Verifies everything again, because a pull request can edit the job above.
  build:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 180
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: |
          pip install torch --index-url https://download.pytorch.org/whl/cpu
          pip install ".[hf]"
      - name: Build the site
        run: idiomalign leaderboard submissions --out site
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  pages:
    needs: build
    if: vars.HF_SPACE == ''
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5

  # The only job that holds a secret, and it never opens a submission.
  space:
    needs: build
    if: vars.HF_SPACE != ''
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: github-pages
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install huggingface_hub && mkdir site && tar -xf artifact.tar -C site
      - name: Upload
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          HF_SPACE: ${{ vars.HF_SPACE }}
        run: hf upload "$HF_SPACE" site . --repo-type space
