# The study behind data/recorded/workflow, sized for an hour on one CPU core.
name: Workflows from tiny local models
kind: workflow
about: >-
  These are tiny models (SmolLM2 1.7B, and SmolLM3 3B without its reasoning mode), quantized to 8 bits and run
  on one CPU core. Many requests were answered at once, so their seconds do not measure a model's speed.
  Calls that were still unfinished at the timeout were made again, so very long answers are somewhat too rare.
  The tasks, their references and their tests are model-written.
cases: cases.jsonl
subset: {size: 15, by: [scenario, difficulty, language]}
metric: total
max_tokens: 1280
concurrency: 180
timeout: 7200
arms:
  smollm3-3b: &large {model: openai/smollm3-3b, api_base: "http://127.0.0.1:8080/v1"}
  3b-no-example: {<<: *large, examples: none}
  3b-complex-example: {<<: *large, examples: complex}
  smollm2-1.7b: {<<: *large, model: openai/smollm2-1.7b}
