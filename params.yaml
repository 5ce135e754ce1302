# The demo's settings. docs/reference/params.md has every key, with its default.
format: 6 # of this file; `vocabx run` upgrades an earlier one

corpus:
  path: data/intents # the logs: a file, a glob, or a folder, in which `test` is held out

model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct # the base model: a hub name or a folder
  served: false # it is the model that you serve today, and so the baseline as it is

select:
  new_tokens: 200 # cap on all new entries, with any bytes that the base lacks
  risk_weight: 10.0 # distill: a macro may hide a choice that the baseline doubts under 1 time in so many
  min_records: 16 # a new token must stand in this many distinct fine-tuning records

protect:
  decisions: [] # fields that keep their own tokens: a list or, for labels only, scores or auto
  copies: true # copied values keep their split; true: so does quoted prose

promote:
  tolerance: 2.0 # points of quality that may be lost, at the interval's low end

sample:
  validation_share: 0.03 # share of requests held out for tuning
  finetune_records: 1600 # how many training records fine-tuning sees; null for all

finetune:
  objective: distill # learn the logged answers, or the baseline's own
  mode: full # for labels: full, lora (an adapter and the new rows), or rows alone
  learning_rate: 0.0005 # peak learning rate of the layers: 5% warm-up, then linear decay
  embedding_rate: 0.0005 # peak learning rate of the token embeddings
  frozen_share: 0.4 # share of the layers, from the bottom, that do not train

distill:
  records: 2800 # how many training requests the baseline answers; null for all
  epochs: 1 # most passes over its answers; training stops sooner if the student holds

serve:
  engine: transformers # transformers, llama.cpp, vllm, or openai for servers that you run
  split: test # the held-out records to predict and measure on
  quality_requests: 1414 # requests that quality is measured on
  batch_size: 128 # requests at a time while measuring quality
  concurrency: 1 # requests under way at once while measuring cost
