# Optional: `vocabx run draft`.
stages:
  regenerate:
    foreach: &sides [adapted, control]
    do:
      desc: Have one side answer training requests, greedily and hot, and cache its states.
      wdir: ../..
      cmd: python -m stages.draft regenerate ${item}
      deps:
        - stages/draft/__main__.py
        - data/fingerprints/regenerate.json
        - data/splits
        - models/${item}
      outs: ["data/draft/${item}/answers"]

  proposer:
    foreach: *sides
    do:
      desc: Train its block proposer on the greedy answers.
      wdir: ../..
      cmd: python -m stages.draft proposer ${item}
      deps:
        - stages/draft/__main__.py
        - data/fingerprints/proposer.json
        - data/draft/${item}/answers
        - models/${item}
      outs: ["data/draft/${item}/proposer"]

  selector:
    foreach: *sides
    do:
      desc: Train its bigram selector on the hot answers.
      wdir: ../..
      cmd: python -m stages.draft selector ${item}
      deps:
        - stages/draft/__main__.py
        - data/fingerprints/selector.json
        - data/draft/${item}/answers
        - data/draft/${item}/proposer
        - models/${item}
      outs: ["data/draft/${item}/selector.safetensors"]

  drafter:
    foreach: *sides
    do:
      desc: Put its drafter together, with the size of tree that is fastest on this machine.
      wdir: ../..
      cmd: python -m stages.draft drafter ${item}
      deps:
        - stages/draft/__main__.py
        - data/fingerprints/drafter.json
        - data/fingerprints/hardware.json
        - data/draft/${item}/answers
        - data/draft/${item}/proposer
        - data/draft/${item}/selector.safetensors
        - models/${item}
      outs: ["models/drafters/${item}"]

  draft:
    desc: Time both sides with their drafters and without.
    wdir: ../..
    cmd: python -m stages.draft draft
    deps:
      - stages/draft/__main__.py
      - data/fingerprints/draft.json
      - data/fingerprints/hardware.json
      - data/splits
      - models/adapted
      - models/control
      - models/drafters/adapted
      - models/drafters/control
    outs:
      - reports/draft.json: {cache: false, persist: true}
