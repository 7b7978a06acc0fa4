# Every experiment on one model. Each arm differs from `base` in one way.
name: workflow-experiments
kind: workflow
about: The tasks, their references and their tests are model-written.
cases: cases.jsonl
subset: {size: 40, by: [scenario, difficulty, language]}
concurrency: 4
arms:
  base: &base {model: "openai/qwen2.5:7b", api_base: "http://127.0.0.1:11434/v1"}
  no-example: {<<: *base, examples: none}
  medium-example: {<<: *base, examples: medium}
  complex-example: {<<: *base, examples: complex}
  two-examples: {<<: *base, two_examples: true}
  no-task: {<<: *base, parts: [api, format, examples]}
  no-api: {<<: *base, parts: [task, format, examples]}
  no-format: {<<: *base, parts: [task, api, examples]}
  only-documented: {<<: *base, only_documented: true}
  structure-hints: {<<: *base, structure_hints: true}
  plan-first: {<<: *base, plan_first: true}
  reviewed:
    <<: *base
    review: {model: "openai/llama3.1:8b", api_base: "http://127.0.0.1:11434/v1"}
