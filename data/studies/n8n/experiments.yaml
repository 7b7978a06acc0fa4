# The experiments on one model. Each arm differs from `base` in one way.
name: n8n-experiments
kind: workflow
platform: n8n
about: The tasks, their references and their tests are model-written.
cases: cases.jsonl
prompt: prompt.md
subset: {size: 40, by: [scenario, difficulty, language]}
concurrency: 4
arms:
  base: &base {model: "openai/qwen2.5:7b", api_base: "http://127.0.0.1:11434/v1"}
  no-example: {<<: *base, examples: none}
  medium-example: {<<: *base, examples: medium}
  complex-example: {<<: *base, examples: complex}
  two-examples: {<<: *base, two_examples: true}
  repaired: {<<: *base, repairs: 2}
