# The project-log skill at two temperatures and two chunk sizes.
name: project-log
kind: extraction
about: The log entries and their labels are model-written.
cases: cases.csv
concurrency: 4
arms:
  cool-small: &skill {skill: ../../skills/project-log.yaml, temperature: 0.2, chunk_records: 3}
  cool-large: {<<: *skill, chunk_records: 9}
  warm-small: {<<: *skill, temperature: 0.9}
  warm-large: {<<: *skill, temperature: 0.9, chunk_records: 9}
