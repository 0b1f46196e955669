#!/usr/bin/env bash
# Traces each rank of a job, and merges the ranks into trace-JOB.pftrace:
#   sbatch --nodes=4 --ntasks-per-node=8 --gpus-per-node=8 trace.sbatch python train.py
# With OTEL_EXPORTER_OTLP_ENDPOINT set, spans and metrics go there as well.
#SBATCH --job-name=rocspan
# A job that hangs is stopped two minutes before its limit, which leaves time for the merge.
#SBATCH --signal=TERM@120
set -u

ranks=trace-$SLURM_JOB_ID
outputs=(-o "$ranks/rank%rank%.pftrace")
if [ -n "${OTEL_EXPORTER_OTLP_ENDPOINT:-}" ]; then
  outputs+=(--otlp --otlp-metrics)
fi

srun rocspan run "${outputs[@]}" -- "$@"
status=$?

# Also after a failure, since the merge says which collective each rank was in.
rocspan export "$ranks" -o "$ranks.pftrace"
exit "$status"
