"""The DVC pipeline as a Prefect flow, one task for each stage.

python -m flows.pipeline                      run it once
python -m flows.pipeline --cron "0 3 * * 1"   serve it on a schedule
"""

from vocabx.operating.scheduling import pipeline_command

if __name__ == "__main__":
    pipeline_command()
