"""The definitions and includes of C, C++ and CUDA."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from nbsolve.index.languages.grammar import Grammar, Named, Taken, named, spelling

if TYPE_CHECKING:
    from tree_sitter import Node


def _declarators(node: "Node") -> Iterator[Named]:
    body = node.child_by_field_name("body")
    for declarator in node.children_by_field_name("declarator"):
        # The innermost wrapper decides: `int *f()` is a function, and `int (*f)()` a variable.
        name, is_function = declarator, False
        while name.type.endswith("_declarator") and name.named_children:
            if name.type not in ("parenthesized_declarator", "attributed_declarator"):
                is_function = name.type == "function_declarator"
            name = name.child_by_field_name("declarator") or name.named_children[0]
        if node.type == "type_definition":
            yield Named(name, "type")
        elif body and (test := _test_name(name, declarator)):
            yield Named(test, "function", body)
        elif is_function or body:
            yield Named(name, "function", body, declaration=node.type != "function_definition")
        else:
            yield Named(name, "variable")


def _test_name(macro: "Node", declarator: "Node") -> "Node | None":
    """`Name` in GoogleTest's `TEST_F(Suite, Name)`, by which a failure is reported."""
    parameters = declarator.child_by_field_name("parameters")
    if (
        parameters
        and parameters.named_children
        and re.fullmatch(r"(?:TYPED_)?TEST(?:_[FP])?", spelling(macro))
    ):
        return parameters.named_children[-1]
    return None


def _macro(node: "Node") -> Iterator[Named]:
    guarded = node.parent.child_by_field_name("name") if node.parent else None
    for found in named("macro")(node):
        if node.child_by_field_name("value") or spelling(found.name) != spelling(guarded):  # no include guard
            yield found


def _class(node: "Node") -> Iterator[Named]:
    body, name = node.child_by_field_name("body"), node.child_by_field_name("name")
    if not name and node.parent and node.parent.type == "type_definition":  # typedef struct { ... } name;
        name = node.parent.child_by_field_name("declarator")
    if body and name:
        yield Named(name, "class", body)


def _include(node: "Node") -> Iterator[Taken]:
    yield Taken(spelling(node.child_by_field_name("path")).strip('"<> '))


CPP = Grammar(
    loader="tree_sitter_cuda:language",  # C++'s grammar, with CUDA's additions, which plain headers have too
    readers={
        **dict.fromkeys(("function_definition", "declaration", "field_declaration", "type_definition"), _declarators),
        **dict.fromkeys(("class_specifier", "struct_specifier", "union_specifier", "enum_specifier"), _class),
        **dict.fromkeys(("preproc_def", "preproc_function_def"), _macro),
        **dict.fromkeys(("alias_declaration", "concept_definition"), named("type")),
        "namespace_definition": named("namespace"),
        "enumerator": named("variable"),
        "preproc_include": _include,
    },
    containers=frozenset(
        {
            "ERROR", "declaration", "declaration_list", "enum_specifier", "enumerator_list", "field_declaration",
            "linkage_specification", "namespace_definition", "preproc_elif", "preproc_elifdef", "preproc_else",
            "preproc_if", "preproc_ifdef", "template_declaration", "type_definition",
        }
    ),
    wrappers=frozenset({"template_declaration", "linkage_specification"}),
    inner=(b"struct ", b"class ", b"#include"),
    identifiers="[(identifier) (field_identifier) (type_identifier) (namespace_identifier)] @name",
    members={
        "field_expression": ("argument", "field"),
        "qualified_identifier": ("scope", "name"),
        "template_function": ("scope", "name"),
        "template_method": ("scope", "name"),
        "template_type": ("scope", "name"),
    },
    calls={"call_expression": "function", "new_expression": "type"},
    noise=(
        # The macros in `class API Slice {`, `class LibExport Slice {` and `struct API ALIGNED(8) Slice {`.
        rb"(class |struct )((?:(?:[A-Z][A-Z\d_]+(?:\([^()\n]*\))?|\w+Export) +){1,3})"
        rb"(?=(?!final\b)\w+\s*(?:final\b|[:{]))",
        # Clang's thread-safety notes, as in `int count GUARDED_BY(mutex);`.
        rb"( )([A-Z_]*(?:GUARDED_BY|LOCKS_REQUIRED|LOCKS_EXCLUDED|LOCK_FUNCTION)\([^()\n]*\))(?=\s*[;={])",
    ),
)  # fmt: skip
