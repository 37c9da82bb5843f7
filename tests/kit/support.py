import hansard


def begin(kit, user, thread="ops", **options):
    conversation = kit.conversation(thread)
    return conversation.begin([conversation.hear(user, f"{user} asks")], **options)


def reply(run):
    run.say("done")
    run.end()


def people(call):
    """Who the log says is behind a call or reply."""
    return set(hansard.load(call.run.conversation.session.dir).verdicts[call.ref.id].people)


def next_people(kit, user, thread="ops", **options):
    """Who is behind the work of a whole run that `user` starts."""
    run = begin(kit, user, thread, **options)
    call = run.call("work", {})
    call.finish()
    reply(run)
    return people(call)


def logged(kit, type):
    return [event for event in hansard.load(kit.session.dir).events if event.type == type]
