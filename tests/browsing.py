"""Opening a report in the browser, and measuring what it shows."""

import io
import itertools
import math

import pypdf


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
    """The pairs of texts in a chart that touch. A text's box is about a fifth higher than its letters, on each side."""
    charts = page.evaluate(
        """[...document.querySelectorAll('figure svg')].map(svg => [...svg.querySelectorAll('text')].map(
            text => [text.textContent, text.getBoundingClientRect().toJSON()]))"""
    )
    assert charts

    def touch(a, b):
        shared = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
        beside = min(a["right"], b["right"]) - max(a["left"], b["left"])
        return shared > 0.3 * min(a["height"], b["height"]) and beside > (-2 if a["width"] > a["height"] else 2)

    pairs = (pair for labels in charts for pair in itertools.combinations(labels, 2))
    return [(one, other) for (one, a), (other, b) in pairs if touch(a, b)]


def smallest_chart_text_px(page):
    return page.evaluate(
        """Math.min(...[...document.querySelectorAll('figure svg text')].map(text => {
            const scale = text.getScreenCTM();
            return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(scale.a, scale.b);
        }))"""
    )


def printed(page):
    """On A4: the text of each sheet, and the size of the smallest letters in points."""
    sizes = []

    def measure(text, placement, text_matrix, font, size):
        scales = (math.hypot(*matrix[2:4]) for matrix in (placement, text_matrix))
        sizes.extend([size * math.prod(scales)] if text.strip() else [])

    sheets = pypdf.PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    return [sheet.extract_text(visitor_text=measure) for sheet in sheets], min(sizes)


def clipped_labels(page):
    return page.evaluate(
        """[...document.querySelectorAll('figure svg text')].filter(text => {
            const a = text.getBoundingClientRect(), b = text.closest('svg').getBoundingClientRect();
            return a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
        }).map(text => text.textContent)"""
    )
