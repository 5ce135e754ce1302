# What earlier releases put in a project, by which upgrade.py tells a user's edits from vocabx's own lines.
# `files` has the first 16 digits of each version's SHA-256. `pipelines` has each dvc.yaml as format 5 left it, and
# then whatever else an earlier one held. Before raising the format, add the outgoing release's.
files:
  flows/__init__.py: [76d69b1fbf5c2a43]
  flows/pipeline.py: [c15e6e6015de3224]
  flows/refresh.py: [a3291585e963514b]
  models/README.md: [6895fb453221fb0e, da6685ae5fbc3c92]
  stages/__init__.py: [8f6339473389df37]
  stages/budgets.py: [36a4cc89ef69f9f7]
  stages/bytes/__main__.py: [0fd98e07dd6d0c4d]
  stages/count.py: [99f18ad5fbbeb104]
  stages/draft/__main__.py: [f35c78f07df85034]
  stages/estimate.py: [f2e681fcd616368a]
  stages/evaluate/__main__.py: [45f55e968f532a99]
  stages/fidelity/__main__.py: [d59bb0f0b58b9c16]
  stages/fine_tune.py: [1c3333b59d0497f0]
  stages/fingerprint.py: [10107a5885269fb6]
  stages/inits/__main__.py: [040956a0d3c1ed7d]
  stages/load/__main__.py: [47871a29dd9db02e]
  stages/mine.py: [b11207bf0d8b1669]
  stages/probe.py: [587e23451a5b241e]
  stages/report.py: [dee4159ab871895a]
  stages/resize.py: [a0fd9a82b11ead35]
  stages/sample.py: [6ac3ccf8e64a715c]
  stages/select.py: [9a9b1348cfef45c8]
  stages/serve_benchmark.py: [522cc40a7cc50acc]
  stages/teach.py: [0042d0ec03d6f25d]
pipelines:
  dvc.yaml:
    - stages:
        fingerprint:
          desc: Check the params, and note each stage's code, the logs, the base model and the machine.
          cmd: python -m stages.fingerprint
          always_changed: true
          outs:
            - data/fingerprints: {cache: false, persist: true}
            - data/labels: {cache: false, persist: true}
        sample:
          desc: Fold and split the logs.
          cmd: python -m stages.sample
          deps: [stages/sample.py, data/fingerprints/sample.json, data/fingerprints/tokenizer.json, 
                data/fingerprints/logs.json]
          params: [corpus, sample]
          outs: [data/splits]
        mine:
          desc: List the candidates for new tokens.
          cmd: python -m stages.mine
          deps: [stages/mine.py, data/fingerprints/mine.json, data/fingerprints/tokenizer.json, data/splits, 'data/${finetune.objective}']
          params: [model, protect, mine, select.min_records]
          outs: [data/candidates]
        count:
          desc: Count each candidate over the whole training set.
          cmd: python -m stages.count
          deps: [stages/count.py, data/fingerprints/count.json, data/candidates]
          outs: [data/counts]
        estimate:
          desc: Fit a share for the candidates that the sample lacks.
          cmd: python -m stages.estimate
          deps: [stages/estimate.py, data/fingerprints/estimate.json, data/splits, data/candidates, 
                data/counts]
          params: [estimate, select.min_records]
          outs: [data/estimates]
        probe:
          desc: Find the words and fragments that the model rebuilds, if select.method asks for them.
          cmd: python -m stages.probe
          deps: [stages/probe.py, data/fingerprints/probe.json, data/fingerprints/probing.json, 
                data/fingerprints/tokenizer.json, data/fingerprints/weights.json, data/splits]
          params: [probe, protect]
          outs: [data/probe]
        select:
          desc: Choose and prune the vocabulary.
          cmd: python -m stages.select
          deps: [stages/select.py, data/fingerprints/select.json, data/fingerprints/tokenizer.json, 
                data/splits, data/candidates, data/counts, data/estimates, data/probe, 'data/${finetune.objective}']
          params: [prices, select, serve.split, serve.prefix_cache]
          outs: [models/tokenizer, reports/vocabulary.json, reports/new_tokens.csv]
        budgets:
          desc: Predict the cost at other caps on new tokens.
          cmd: python -m stages.budgets
          deps: [stages/budgets.py, data/fingerprints/budgets.json, data/splits, data/candidates, data/counts, 
                data/estimates, data/probe, reports/vocabulary.json, 'data/${finetune.objective}']
          params: [prices, select, serve.split, serve.prefix_cache]
          outs: [reports/budgets.csv]
        resize:
          desc: Give the base model the new vocabulary's rows.
          cmd: python -m stages.resize
          deps: [stages/resize.py, data/fingerprints/resize.json, data/fingerprints/tokenizer.json, 
                data/fingerprints/weights.json, data/splits, data/probe, models/tokenizer, 'data/${finetune.objective}']
          params: [resize, probe, distill.untie]
          outs: [models/resized]
        fine-tune:
          foreach:
            adapted: {start: models/resized, learns: 'data/${finetune.objective}', recipe: distill}
            control: {start: data/fingerprints/weights.json, learns: data/labels, recipe: model.served}
          do:
            desc: Train one side, or copy the control if it is served already.
            cmd: python -m stages.fine_tune ${key}
            deps: [stages/fine_tune.py, data/fingerprints/fine-tune.json, data/fingerprints/tokenizer.json, 
                  data/splits, '${item.start}', '${item.learns}']
            params: [finetune, '${item.recipe}']
            outs: ['models/${key}', 'reports/training/${key}.csv']
        teach:
          desc: Have the control answer the training requests, if finetune.objective is distill.
          cmd: python -m stages.teach
          deps: [stages/teach.py, data/fingerprints/teach.json, data/splits, models/control]
          params: [finetune.objective, distill.records, distill.varied_share, distill.renamed_share, 
                serve.batch_size, serve.max_answer_tokens]
          outs: [data/distill]
        serve-benchmark:
          desc: Measure cost and quality of both sides.
          cmd: python -m stages.serve_benchmark
          deps: [stages/serve_benchmark.py, data/fingerprints/serve-benchmark.json, 
                data/fingerprints/hardware.json, data/splits, models/adapted, models/control, 
                reports/vocabulary.json]
          params: [serve, model.served]
          outs:
            - reports/serving.json: {cache: false, persist: true}
            - reports/answers.jsonl: {persist: true}
          metrics:
            - reports/metrics.json: {cache: false, persist: true}
        report:
          desc: Put every result on one page.
          cmd: python -m stages.report
          deps: [stages/report.py, data/fingerprints/report.json, params.yaml, data/splits, models/tokenizer, 
                reports/new_tokens.csv, reports/budgets.csv, reports/training/adapted.csv, 
                reports/training/control.csv, reports/serving.json, reports/answers.jsonl]
          outs: [reports/report.html]
      plots:
        - Loss per answer:
            x: step
            y: {reports/training/adapted.csv: loss, reports/training/control.csv: loss}
        - Predicted cost against budget:
            x: budget
            y: {reports/budgets.csv: cost}
    - stages:
        fine-tune:
          do: {desc: Train one side on the answers.}
  stages/bytes/dvc.yaml:
    - stages:
        byte-texts:
          desc: Split the new language, the known one and any task into train, validation and test records.
          wdir: ../..
          cmd: python -m stages.bytes byte-texts
          deps: [stages/bytes/__main__.py, data/fingerprints/byte-texts.json, 
                data/fingerprints/byte-corpora.json, data/fingerprints/tokenizer.json]
          params: [bytes.corpus, bytes.known_corpus, bytes.task_corpus, corpus, sample.seed, sample.test_share]
          outs: [data/bytes/texts/new, data/bytes/texts/known, data/bytes/texts/task]
        patcher:
          desc: Train the small byte model, and fit its threshold to the length of a patch.
          wdir: ../..
          cmd: python -m stages.bytes patcher
          deps: [stages/bytes/__main__.py, data/fingerprints/patcher.json, data/bytes/texts/new, 
                data/bytes/texts/known]
          params: [bytes.text_megabytes, bytes.width, bytes.layers, bytes.batch_bytes, bytes.max_epochs, 
                bytes.seed, bytes.spelling, bytes.fresh_share, bytes.patch_length, bytes.patcher_steps, 
                bytes.patcher_rate]
          outs: [data/bytes/patcher.safetensors]
        stage-a:
          foreach: [body, no-body]
          do:
            desc: Train the adapter around the frozen body; and, as a control, with the body's layers taken 
              out.
            wdir: ../..
            cmd: python -m stages.bytes stage-a ${item}
            deps: [stages/bytes/__main__.py, data/fingerprints/stage-a.json, data/fingerprints/tokenizer.json, 
                  data/fingerprints/weights.json, data/bytes/texts/new, data/bytes/texts/known, 
                  data/bytes/patcher.safetensors]
            params: [bytes.text_megabytes, bytes.batch_bytes, bytes.max_epochs, bytes.seed, bytes.a_steps, 
                  bytes.new_share, bytes.warm_start, bytes.token_rows, bytes.imitation_steps, bytes.alignment, 
                  bytes.learning_rate]
            outs: ['data/bytes/stage-a/${item}']
        stage-b:
          desc: Train the body's Q, K, V and O matrices on the new language.
          wdir: ../..
          cmd: python -m stages.bytes stage-b
          deps: [stages/bytes/__main__.py, data/fingerprints/stage-b.json, data/bytes/texts/new, 
                data/bytes/stage-a/body]
          params: [bytes.text_megabytes, bytes.batch_bytes, bytes.max_epochs, bytes.seed, bytes.b_steps, 
                bytes.body_rate]
          outs: [data/bytes/stage-b]
        stage-c:
          desc: Fine-tune on the task, if there is one.
          wdir: ../..
          cmd: python -m stages.bytes stage-c
          deps: [stages/bytes/__main__.py, data/fingerprints/stage-c.json, data/bytes/texts/task, 
                data/bytes/stage-b]
          params: [model.name, bytes.task_corpus, bytes.text_megabytes, bytes.batch_bytes, bytes.max_epochs, 
                bytes.seed, bytes.c_steps, bytes.learning_rate, bytes.body_rate]
          outs: [models/bytes]
        bytes:
          desc: Score the adapter beside the base, a 7-gram, and itself without the body.
          wdir: ../..
          cmd: python -m stages.bytes bytes
          deps: [stages/bytes/__main__.py, data/fingerprints/bytes.json, data/bytes/texts/new, 
                data/bytes/texts/known, data/bytes/texts/task, data/bytes/stage-a/body, 
                data/bytes/stage-a/no-body, data/bytes/stage-b, models/bytes]
          params: [bytes.text_megabytes, bytes.scored_bytes, serve.split]
          outs:
            - reports/bytes.json: {cache: false, persist: true}
  stages/draft/dvc.yaml:
    - stages:
        regenerate:
          foreach: [adapted, control]
          do:
            desc: Have one side answer training requests, greedily and hot, and cache its states.
            wdir: ../..
            cmd: python -m stages.draft regenerate ${item}
            deps: [stages/draft/__main__.py, data/fingerprints/regenerate.json, data/splits, 'models/${item}']
            params: [draft.greedy_records, draft.hot_records, draft.temperature, sample.finetune_records, 
                  serve.max_answer_tokens, serve.batch_size]
            outs: ['data/draft/${item}/answers']
        proposer:
          foreach: [adapted, control]
          do:
            desc: Train its block proposer on the greedy answers.
            wdir: ../..
            cmd: python -m stages.draft proposer ${item}
            deps: [stages/draft/__main__.py, data/fingerprints/proposer.json, 'data/draft/${item}/answers', 'models/${item}']
            params: [draft.block, draft.layers, draft.shortlist, draft.proposer_steps, draft.anchors, 
                  draft.learning_rate, draft.seed]
            outs: ['data/draft/${item}/proposer']
        selector:
          foreach: [adapted, control]
          do:
            desc: Train its bigram selector on the hot answers.
            wdir: ../..
            cmd: python -m stages.draft selector ${item}
            deps: [stages/draft/__main__.py, data/fingerprints/selector.json, 'data/draft/${item}/answers', 'data/draft/${item}/proposer',
              'models/${item}']
            params: [draft.candidates, draft.selector_steps, draft.anchors, draft.learning_rate, draft.seed]
            outs: ['data/draft/${item}/selector.safetensors']
        drafter:
          foreach: [adapted, control]
          do:
            desc: Put its drafter together, with the size of tree that is fastest on this machine.
            wdir: ../..
            cmd: python -m stages.draft drafter ${item}
            deps: [stages/draft/__main__.py, data/fingerprints/drafter.json, data/fingerprints/hardware.json, 'data/draft/${item}/answers',
              'data/draft/${item}/proposer', 'data/draft/${item}/selector.safetensors', 'models/${item}']
            params: [draft.candidates, draft.width, draft.nodes, draft.fit_nodes, draft.lookup]
            outs: ['models/drafters/${item}']
        draft:
          desc: Time both sides with their drafters and without.
          wdir: ../..
          cmd: python -m stages.draft draft
          deps: [stages/draft/__main__.py, data/fingerprints/draft.json, data/fingerprints/hardware.json, 
                data/splits, models/adapted, models/control, models/drafters/adapted, models/drafters/control]
          params: [draft.requests, serve.split, serve.max_answer_tokens]
          outs:
            - reports/draft.json: {cache: false, persist: true}
  stages/evaluate/dvc.yaml:
    - stages:
        evaluate:
          desc: Score the base, the control and the adapted model by likelihood.
          wdir: ../..
          cmd: python -m stages.evaluate
          deps: [stages/evaluate/__main__.py, data/fingerprints/evaluate.json, data/fingerprints/choices.json, 
                data/fingerprints/weights.json, data/splits, models/adapted, models/control]
          params: [evaluate, serve.split]
          outs:
            - reports/evaluation.json: {cache: false, persist: true}
  stages/fidelity/dvc.yaml:
    - stages:
        fidelity:
          desc: Compare the adapted model with its control on requests that the logs lack, and in sampling.
          wdir: ../..
          cmd: python -m stages.fidelity
          deps: [stages/fidelity/__main__.py, data/fingerprints/fidelity.json, data/splits, models/adapted, 
                models/control]
          params: [evaluate.varied_requests, serve.split, serve.max_answer_tokens, serve.batch_size]
          outs:
            - reports/fidelity.json: {cache: false, persist: true}
  stages/inits/dvc.yaml:
    - stages:
        inits:
          desc: Compare the row initialisers.
          wdir: ../..
          cmd: python -m stages.inits
          deps: [stages/inits/__main__.py, data/fingerprints/inits.json, data/fingerprints/inits-corpus.json, 
                data/fingerprints/tokenizer.json, data/fingerprints/weights.json, 
                data/fingerprints/hardware.json]
          params: [inits, resize, probe, corpus, sample.seed, prices, protect, mine, estimate, finetune]
          outs:
            - reports/inits.json: {cache: false, persist: true}
            - reports/inits.svg: {cache: false, persist: true}
  stages/load/dvc.yaml:
    - stages:
        load:
          desc: Raise the concurrency until throughput stops growing, for both models, with speculation and 
            without.
          wdir: ../..
          cmd: python -m stages.load
          deps: [stages/load/__main__.py, data/fingerprints/load.json, data/fingerprints/hardware.json, 
                data/splits, models/adapted, models/control]
          params: [load, serve]
          outs:
            - reports/load.svg: {cache: false, persist: true}
            - reports/load.json: {cache: false, persist: true}
