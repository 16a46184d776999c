"""Evaluations against one truth. Nine less one, over eight, is the time of a further one."""

import sys
from contextlib import nullcontext

import streameval

mode, count = sys.argv[1:]
opening = streameval.prepare_truth if mode == "prepared" else nullcontext
with opening("scan_alignment.mlp") as truth:
    results = [streameval.evaluate_multiview("fused.ply", truth) for _ in range(int(count))]
print("scores:", *results[-1].f1)
