# Optional: `vocabx run bytes`.
stages:
  byte-texts:
    desc: Split the new language, the known one and any task into train, validation and test records.
    wdir: ../..
    cmd: python -m stages.bytes byte-texts
    deps:
      - stages/bytes/__main__.py
      - data/fingerprints/byte-texts.json
      - data/fingerprints/byte-corpora.json
      - data/fingerprints/tokenizer.json
    outs: [data/bytes/texts/new, data/bytes/texts/known, data/bytes/texts/task]

  patcher:
    desc: Train the small byte model, and fit its threshold to the length of a patch.
    wdir: ../..
    cmd: python -m stages.bytes patcher
    deps:
      - stages/bytes/__main__.py
      - data/fingerprints/patcher.json
      - data/bytes/texts/new
      - data/bytes/texts/known
    outs: [data/bytes/patcher.safetensors]

  stage-a:
    foreach: [body, no-body]
    do:
      desc: Train the adapter around the frozen body; and, as a control, with the body's layers taken out.
      wdir: ../..
      cmd: python -m stages.bytes stage-a ${item}
      deps:
        - stages/bytes/__main__.py
        - data/fingerprints/stage-a.json
        - data/fingerprints/tokenizer.json
        - data/fingerprints/weights.json
        - data/bytes/texts/new
        - data/bytes/texts/known
        - data/bytes/patcher.safetensors
      outs: ["data/bytes/stage-a/${item}"]

  stage-b:
    desc: Train the body's Q, K, V and O matrices on the new language.
    wdir: ../..
    cmd: python -m stages.bytes stage-b
    deps:
      - stages/bytes/__main__.py
      - data/fingerprints/stage-b.json
      - data/bytes/texts/new
      - data/bytes/stage-a/body
    outs: [data/bytes/stage-b]

  stage-c:
    desc: Fine-tune on the task, if there is one.
    wdir: ../..
    cmd: python -m stages.bytes stage-c
    deps:
      - stages/bytes/__main__.py
      - data/fingerprints/stage-c.json
      - data/bytes/texts/task
      - data/bytes/stage-b
    outs: [models/bytes]

  bytes:
    desc: Score the adapter beside the base, a 7-gram, and itself without the body.
    wdir: ../..
    cmd: python -m stages.bytes bytes
    deps:
      - stages/bytes/__main__.py
      - data/fingerprints/bytes.json
      - data/bytes/texts/new
      - data/bytes/texts/known
      - data/bytes/texts/task
      - data/bytes/stage-a/body
      - data/bytes/stage-a/no-body
      - data/bytes/stage-b
      - models/bytes
    outs:
      - reports/bytes.json: {cache: false, persist: true}
