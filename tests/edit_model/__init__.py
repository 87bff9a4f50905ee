"""Seeded sequences of edits to a project, run on the real API server and checked against what a run may remove.

To run one alone: GCO_TEST_SEED=17 EDIT_SEQUENCES=1 pytest tests/faults/test_edit_sequences.py
"""
