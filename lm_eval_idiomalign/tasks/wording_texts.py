"""The shipped wordings, as templates. They are model-written, and no native speaker has checked them."""

OPTIONS = {
    "plain": (
        "Which of these idioms means the same as the {source_language} idiom “{source_idiom}”?\n\n"
        "{options}\n\n"
        "Reply with the letter only."
    ),
    "terse": (
        "Idiom ({source_language}): {source_idiom}\n{options}\nLetter of its {target_language} equivalent:"
    ),
    "translator": (
        "You are translating a novel from {source_language} into {target_language}, and a character says: "
        "{source_idiom}\n\n"
        "Which expression would you use?\n{options}\n\n"
        "Give only its letter."
    ),
}

GENERATION = {
    "plain": (
        "How would a native speaker say the {source_language} idiom “{source_idiom}” with an idiom of "
        "{target_language}?\n"
        "It means: {gloss}\n"
        "Reply with that one idiom only."
    ),
    "terse": (
        "Idiom ({source_language}): {source_idiom}\n"
        "Meaning: {gloss}\n"
        "One equivalent {target_language} idiom, and nothing else:"
    ),
    "translator": (
        "You are translating a novel from {source_language} into {target_language}, and a character says: "
        "{source_idiom}\n"
        "A dictionary explains it as: {gloss}\n\n"
        "Write the one idiom that you would use, with no comment."
    ),
}

# By language: the request to choose, the request to write, and the labels of idiom, language and meaning.
_PHRASES = {
    "ar": (
        "أي خيار يحمل معنى التعبير الاصطلاحي نفسه؟ أجب بالحرف فقط.",
        "اكتب تعبيرًا اصطلاحيًا واحدًا باللغة الهدف يحمل المعنى نفسه، دون شرح.",
        ("التعبير", "اللغة الهدف", "المعنى"),
    ),
    "de": (
        "Welche Option bedeutet dasselbe wie die Redewendung? Antworte nur mit dem Buchstaben.",
        "Nenne eine gleichbedeutende Redewendung in der Zielsprache. Antworte nur mit dieser Redewendung.",
        ("Redewendung", "Zielsprache", "Bedeutung"),
    ),
    "en": (
        "Which option means the same as the idiom? Reply with the letter only.",
        "Give an idiom of the target language with the same meaning. Reply with that idiom only.",
        ("Idiom", "Target language", "Meaning"),
    ),
    "es": (
        "¿Qué opción significa lo mismo que el modismo? Responde solo con la letra.",
        "Da un modismo del idioma de destino con el mismo significado. Responde solo con ese modismo.",
        ("Modismo", "Idioma de destino", "Significado"),
    ),
    "fi": (
        "Mikä vaihtoehto tarkoittaa samaa kuin idiomi? Vastaa pelkällä kirjaimella.",
        "Anna kohdekielen idiomi, joka tarkoittaa samaa. Vastaa pelkällä idiomilla.",
        ("Idiomi", "Kohdekieli", "Merkitys"),
    ),
    "fr": (
        "Quelle option a le même sens que l'expression ? Réponds uniquement par la lettre.",
        "Donne une expression idiomatique de même sens dans la langue cible. Réponds seulement par elle.",
        ("Expression", "Langue cible", "Sens"),
    ),
    "ja": (
        "次の慣用句と同じ意味の選択肢はどれですか。記号だけで答えてください。",
        "次の慣用句と同じ意味の慣用句を、目標言語で一つだけ答えてください。説明は不要です。",
        ("慣用句", "目標言語", "意味"),
    ),
    "ko": (
        "다음 관용구와 뜻이 같은 보기는 무엇입니까? 알파벳만 답하세요.",
        "다음 관용구와 뜻이 같은 관용구를 목표 언어로 하나만 답하세요. 설명은 쓰지 마세요.",
        ("관용구", "목표 언어", "뜻"),
    ),
    "pl": (
        "Która opcja znaczy to samo co podany idiom? Odpowiedz samą literą.",
        "Podaj idiom o tym samym znaczeniu w języku docelowym. Odpowiedz samym idiomem.",
        ("Idiom", "Język docelowy", "Znaczenie"),
    ),
    "pt": (
        "Qual opção significa o mesmo que a expressão? Responda apenas com a letra.",
        "Dê uma expressão idiomática com o mesmo sentido no idioma de destino. Responda apenas com ela.",
        ("Expressão", "Idioma de destino", "Significado"),
    ),
    "th": (
        "ตัวเลือกใดมีความหมายเดียวกับสำนวนนี้ ตอบเฉพาะตัวอักษร",
        "จงบอกสำนวนในภาษาปลายทางที่มีความหมายเดียวกันเพียงสำนวนเดียว โดยไม่ต้องอธิบาย",
        ("สำนวน", "ภาษาปลายทาง", "ความหมาย"),
    ),
    "vi": (
        "Lựa chọn nào có cùng nghĩa với thành ngữ sau? Chỉ trả lời bằng chữ cái.",
        "Hãy nêu một thành ngữ cùng nghĩa trong ngôn ngữ đích. Chỉ trả lời bằng thành ngữ đó.",
        ("Thành ngữ", "Ngôn ngữ đích", "Nghĩa"),
    ),
    "zh": (
        "哪个选项与下面的习语意思相同？只回答字母。",
        "请用目标语言给出一个意思相同的习语。只回答这个习语，不要解释。",
        ("习语", "目标语言", "释义"),
    ),
}

OPTIONS_BY_SOURCE = {
    lang: f"{choose}\n\n{idiom}: {{source_idiom}}\n\n{{options}}"
    for lang, (choose, _, (idiom, _, _)) in _PHRASES.items()
}
GENERATION_BY_SOURCE = {
    lang: f"{write}\n\n{target}: {{target_language}}\n{idiom}: {{source_idiom}}\n{meaning}: {{gloss}}"
    for lang, (_, write, (idiom, target, meaning)) in _PHRASES.items()
}
