"""How Sphinx makes the site from these pages and the installed package's docstrings."""

import posixpath
import re

import steepest

project = "steepest"
release = steepest.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = ["_templates"]
highlight_language = "none"
smartquotes = False  # which would make a dash of --help
myst_heading_anchors = 4  # GitHub's anchors, so that one link serves both

default_role = "py:obj"  # `fit` in a docstring is a link
autodoc_typehints = "none"  # the docstrings give types and shapes in words
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"steepest {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False


def rebase_links(app, path, docname, content):
    """An included file's links start from the top of the repository, and a page's from docs/."""
    content[0] = re.sub(
        r"(?<=\]\()[^):#\s]+(?=[#)])", lambda link: posixpath.relpath(link[0], "docs"), content[0]
    )
    link_the_changelog(app, docname, content)


def link_the_changelog(app, docname, content):
    """The site has the changelog as a page of its own."""
    content[0] = content[0].replace("](../CHANGELOG.md", "](changelog.md")


def setup(app):
    app.connect("include-read", rebase_links)
    app.connect("source-read", link_the_changelog)
