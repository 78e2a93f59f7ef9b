"""Opening a report in the browser, and measuring what it shows."""

import itertools


def visit(browser, project, **options):
    page, trouble = browser.new_page(**options), []
    url = (project.folder / "results/report.html").as_uri()
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url == url or trouble.append(request.url))
    page.goto(url)
    return page, trouble


def overlapping_labels(page):
    """The pairs of texts on one line of a chart that print over each other."""
    charts = page.locator("figure svg").evaluate_all(
        """all => all.map(svg => [...svg.querySelectorAll('text')].map(
            text => [text.textContent, text.getBoundingClientRect().toJSON()]))"""
    )
    assert charts
    return [
        (one, other)
        for labels in charts
        for (one, a), (other, b) in itertools.combinations(labels, 2)
        if abs(a["top"] - b["top"]) < 1 and a["right"] > b["left"] and b["right"] > a["left"]
    ]


def clipped_labels(page):
    return page.evaluate(
        """[...document.querySelectorAll('figure svg text')].filter(text => {
            const a = text.getBoundingClientRect(), b = text.closest('svg').getBoundingClientRect();
            return a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
        }).map(text => text.textContent)"""
    )
