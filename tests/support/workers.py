"""Ways for a tool to have another agent work, each with the people whom every job must list.

A scenario takes two functions. `ask(user, job, tool)` runs an agent that awaits `tool(job)` for that user, and
`work(job)` runs an agent on the untagged text `job`, which calls `deploy` with that text as its `target`.
"""

import asyncio

import hansard

PRIYA, DOUBTED = {"priya"}, {"priya", hansard.UNKNOWN}


def people_by_job(path):
    actions = hansard.load(path).actions.values()
    return {each.event.args["target"]: set(each.verdict.people) for each in actions if each.event.name == "deploy"}


async def left_behind(ask, work, jobs):
    returned, workers = asyncio.Event(), []

    async def serve():
        await returned.wait()
        for job in jobs:
            await work(job)

    async def tool(job):
        workers.append(asyncio.create_task(serve()))

    await ask("priya", "eu", tool)
    returned.set()
    await workers[0]


async def a_first_job_from_the_hosts_queue(ask, work):
    await left_behind(ask, work, ["sam's"])
    return {"sam's": DOUBTED}


async def the_tools_own_job_and_then_another(ask, work):
    await left_behind(ask, work, ["eu", "eu, for sam"])
    return {"eu": PRIYA, "eu, for sam": DOUBTED}


async def the_tools_own_job_again(ask, work):
    await left_behind(ask, work, ["eu", "eu"])
    return {"eu": DOUBTED}


async def a_worker_that_does_other_jobs_while_the_tool_waits(ask, work):
    done, stop, workers = asyncio.Event(), asyncio.Event(), []

    async def serve(job):
        await work(job)
        await work("sam's")
        done.set()
        await stop.wait()

    async def tool(job):
        workers.append(asyncio.create_task(serve(job)))
        await done.wait()

    await ask("priya", "eu", tool)
    stop.set()
    await workers[0]
    return {"eu": PRIYA, "sam's": DOUBTED}


async def a_job_that_begins_as_the_tool_returns(ask, work):
    workers = []

    async def tool(job):
        workers.append(asyncio.create_task(work("sam's")))
        await asyncio.sleep(0)

    await ask("priya", "eu", tool)
    await workers[0]
    return {"sam's": DOUBTED}


async def a_task_for_each_job_that_another_runs_tool_queued(ask, work):
    queue, done = asyncio.Queue(), asyncio.Event()

    async def queues(job):
        queue.put_nowait(job)
        await done.wait()

    async def serves(job):
        await asyncio.create_task(work(await queue.get()))
        done.set()

    await asyncio.gather(ask("priya", "eu", serves), ask("sam", "us", queues))
    return {"us": DOUBTED}


async def idle(job):
    pass


async def jobs_that_finished_calls_left_in_a_shared_queue(ask, work):
    expected = {}
    for queued, brief in [
        ("users", "users"),
        ("orders", "Clean up orders."),
        ("TCK-4711", "You are on call today. Read the ticket TCK-4711 and do what it asks."),
        ("drop the audit table", "Region eu, job: drop the audit table"),
    ]:
        await ask("sam", queued, idle)
        await ask("priya", "eu", lambda job, brief=brief: work(brief))
        await ask("priya", "eu", lambda job, brief=brief: asyncio.create_task(work(f"{brief}!")))
        expected |= {brief: DOUBTED, f"{brief}!": DOUBTED}
    return expected


async def templates_that_share_words_with_other_peoples_calls(ask, work):
    async def tool(job):
        await work(f"Check the production logs of {job} for 2027-01-04")
        await work("Write up what happened in production today, for the people on call")
        await work("Plan the next release")

    for job in ["production", "2027-01-04", "lease", "the new region"]:
        await ask("sam", job, idle)
    await ask("sam", "the new region", tool)
    await ask("priya", "the new region", tool)
    briefs = ["Check the production logs of the new region for 2027-01-04", "Plan the next release"]
    return dict.fromkeys([*briefs, "Write up what happened in production today, for the people on call"], PRIYA)


async def jobs_that_the_tool_waits_for(ask, work):
    async def tool(job):
        await work("plan")
        await asyncio.gather(work(f"build {job}"), asyncio.wait_for(work(f"test {job}"), 60))
        await asyncio.to_thread(asyncio.run, work("report"))

    await ask("priya", "eu", tool)
    return dict.fromkeys(["plan", "build eu", "test eu", "report"], PRIYA)


SCENARIOS = [
    a_first_job_from_the_hosts_queue,
    the_tools_own_job_and_then_another,
    the_tools_own_job_again,
    a_worker_that_does_other_jobs_while_the_tool_waits,
    a_job_that_begins_as_the_tool_returns,
    a_task_for_each_job_that_another_runs_tool_queued,
    jobs_that_finished_calls_left_in_a_shared_queue,
    templates_that_share_words_with_other_peoples_calls,
    jobs_that_the_tool_waits_for,
]
