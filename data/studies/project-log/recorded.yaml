# The study behind data/recorded/project-log.
name: A skill at two temperatures and two chunk sizes
kind: extraction
about: >-
  The model is tiny (SmolLM2 1.7B), quantized to 8 bits and run on one CPU core. Many requests were answered at
  once, so their seconds do not measure its speed. The log entries and their labels are model-written.
cases: cases.csv
subset: {size: 18, by: [topic]}
repeats: 2
concurrency: 64
timeout: 7200
arms:
  cool-small: &skill
    skill: ../../skills/project-log.yaml
    model: openai/smollm2-1.7b
    api_base: http://127.0.0.1:8083/v1
    constrained: true
    max_tokens: 900
    temperature: 0.2
    chunk_records: 2
  cool-large: {<<: *skill, chunk_records: 6}
  warm-small: {<<: *skill, temperature: 0.9}
  warm-large: {<<: *skill, temperature: 0.9, chunk_records: 6}
