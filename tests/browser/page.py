"""Helpers that read a report in the browser."""

from tests.support.logs import Script


def rows(page):
    return page.get_by_role("listbox").get_by_role("option")


def titles(page):
    return [text.split()[0] for text in page.locator(".row .what").all_inner_texts()]


def lit(page):
    """The label of each row that is lit up, by its first word."""
    return {
        row.locator(".what").inner_text().split()[0]: row.locator(".role").inner_text()
        for row in page.locator(".row.lit").all()
    }


def dashed(page):
    return page.locator(".link").evaluate_all("all => all.map(l => getComputedStyle(l).strokeDasharray !== 'none')")


def section(page, title):
    return page.locator("#details section", has=page.get_by_role("heading", name=title, exact=True))


def selected(page):
    row = page.locator("[aria-selected=true]")
    assert page.get_by_role("listbox").get_attribute("aria-activedescendant") == row.get_attribute("id")
    return row


def in_view(locator):
    return locator.evaluate(
        """node => {
            const box = node.getBoundingClientRect();
            return node.contains(document.elementFromPoint(box.left + box.width / 2, box.top + box.height / 2));
        }"""
    )


def follow(page, link):
    target = link.get_attribute("href")
    link.click()
    page.locator(f'.permalink a[href="{target}"]').wait_for()


def crowd(root, people, turns):
    """Each turn answers its own message, but for the last, which answers the first."""
    log = Script("crowd")
    asks = []
    for number in range(turns):
        thread = f"thread{number % people}"
        asks.append(log.say(10 * number, f"user{number % people}", f"job {number}", thread=thread))
        log.work(10 * number + 1, 10 * number + 3, asks[-1:], thread=thread, args={"job": number})
    return log, log.work(10 * turns, 10 * turns + 2, asks[:1], name="late", thread="thread0"), log.save(root)


def uncut(locator):
    """Whether all of an element's text is drawn: it has a size, and no box around it clips it."""
    return locator.evaluate(
        """node => {
            const box = node.getBoundingClientRect();
            for (let outer = node; outer !== document.body; outer = outer.parentElement) {
                if (getComputedStyle(outer).overflow === "visible") continue;
                const frame = outer.getBoundingClientRect();
                if (box.right > frame.right + 1 || box.bottom > frame.bottom + 1) return false;
            }
            return box.width > 0 && box.right <= innerWidth;
        }"""
    )
