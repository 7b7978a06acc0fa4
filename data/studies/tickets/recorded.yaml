# The study behind data/recorded/tickets.
name: Support tickets and self-repair
kind: extraction
about: >-
  The model is tiny (SmolLM3 3B without its reasoning mode), quantized to 8 bits and run on one CPU core.
  Many requests were answered at once, so their seconds do not measure its speed. The tickets and their labels
  are model-written.
cases: cases.csv
prompt: prompt.md
schema: schema.json
repeats: 1
max_tokens: 200
concurrency: 180
timeout: 7200
arms:
  plain: &plain {model: openai/smollm3-3b, api_base: "http://127.0.0.1:8081/v1"}
  constrained: {<<: *plain, constrained: true}
  repair-placeholders: {<<: *plain, repairs: 2, repair_example: placeholders}
  repair-grounded: {<<: *plain, repairs: 2}
  repair-grounded-priorities: {<<: *plain, repairs: 2, schema: schema-with-priorities.json}
