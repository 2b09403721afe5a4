"""The checks `diff:reference` and `diff:before`."""

from nbsolve.packs import Check, Pack


def register(api: Pack) -> None:
    @api.check
    def reference(
        target: str, reference: str, examples: str = "", count: str = "", tolerance: str = "1e-9"
    ) -> Check:
        from nbsolve.packs.measure.differential import Differential

        return Differential(target, reference, examples, count, tolerance)

    @api.check
    def before(target: str, examples: str = "", count: str = "", tolerance: str = "1e-9") -> Check:
        from nbsolve.packs.measure.differential import Differential

        return Differential(target, None, examples, count, tolerance)
