from relay.protocol.guards import ListGrants
from relay.protocol.serving import AskApproval
from tests.relay.hand_runner import HandRunner


async def test_the_question_says_what_is_kept_and_grants_ends_it(team, screen):
    bob = await HandRunner(team.bob).serve()
    await team.ann.send("general", "@bob ship it")
    job = await bob.begin()
    call, summary = "Bash (outside the sandbox): git push", "run a command outside the sandbox"
    await team.bob.call(
        AskApproval(job.delivery, job.fence, "Bash", call, summary, "outside git push")
    )
    async with screen() as ann:
        await ann.press("ctrl+g")
        await ann.sees(f"bob wants to {summary}.", call, "from now on, it may run exactly `git")
        await ann.press("4")
        await team.ann.until(ListGrants("bob"), bool)

        await ann.enter("/grants bob")
        await ann.sees("What bob may do unasked", "run exactly `git push` outside the sandbox")
        await ann.press("enter")
        await team.ann.until(ListGrants("bob"), lambda grants: not grants)
