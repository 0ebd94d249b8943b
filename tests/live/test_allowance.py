import pytest

pytestmark = pytest.mark.slurm
JOB = ("-p", "batch", "--gres=gpu:t4:1")


def test_under_safe_running_jobs_and_the_usage_factor_count_as_slurm_counts_them(any_lab):
    lab = any_lab
    lab.use("loose")
    lab.running = None  # the next test must not meet this QOS

    def sacctmgr(words):
        assert lab.run("sacctmgr", "-i", *words.split(), user="root").status == 0

    def agrees(time, verdict, state):
        assert lab.gputui("check", "--json", *JOB, "--qos=dear", "-t", time).json["verdict"] == verdict
        job_id = lab.submit(*JOB, "--qos=dear", "-t", time, "--wrap", "sleep 600")
        assert lab.until(lambda: state in lab.run("squeue", "-ho", "%T %r", "-j", job_id).out)
        return job_id

    sacctmgr("add qos dear UsageFactor=2 Flags=UsageFactorSafe GrpTRESMins=gres/gpu=240")
    sacctmgr("modify user labuser set QOS+=dear")
    lab.run("scancel", agrees("150", "never", "QOSGrpGRESMinutes"))
    agrees("90", "starts", "RUNNING")
    told = lab.gputui("check", "--json", *JOB, "--qos=dear", "-t", "40").json["findings"]
    assert "has 1 GPU-hour left" in next(one["message"] for one in told if one["code"] == "over-allowance")
    lab.run("scancel", agrees("40", "waits", "QOSGrpGRESMinutes"))
    agrees("30", "starts", "RUNNING")
