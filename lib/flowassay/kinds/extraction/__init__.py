"""The extraction kind: records from text, judged for compliance and for correctness apart."""
