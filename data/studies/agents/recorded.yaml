# The study behind data/recorded/agents, sized for an hour on one CPU core.
name: Agents under faults
kind: agent
about: >-
  These are tiny models (SmolLM2 360M, and SmolLM3 3B without its reasoning mode), quantized to 8 bits and run
  on one CPU core. Many requests were answered at once, so their seconds, and the stability coefficient that rests
  on them, say more about the queue than about a model. The cases come from model-written templates.
# Twelve cases, stratified by scenario and family, as they were worded when the run was sampled.
cases: recorded-cases.jsonl
repeats: 3
max_tokens: 100
time_limit: 1800
concurrency: 150
timeout: 7200
arms:
  smollm3-3b: &large {model: openai/smollm3-3b, api_base: "http://127.0.0.1:8082/v1", tool_calls: json, rounds: 6}
  smollm2-360m: {<<: *large, model: openai/smollm2-360m}
