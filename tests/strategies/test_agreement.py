from random import Random

from nbsolve.strategies.agreement import Decision, Reading, decide


def mutant(outputs, cost=1):
    return Reading(f"mutant {outputs} {cost}", "quickfix", cost, True, tuple(outputs))


def sample(outputs, passed=True):
    return Reading(f"sample {outputs}", "model", 0, passed, tuple(outputs))


ORIGINAL = Reading("original", "quickfix", 0, False, tuple("0000"))
TIE = [mutant("1234"), mutant("1294")]


def test_with_nothing_passing_there_is_no_best():
    assert decide([sample("1234", passed=False)], ORIGINAL, more=False) == Decision()


def test_mutants_that_agree_need_no_model():
    assert decide([mutant("1234", 2), mutant("1234", 1)], ORIGINAL, more=True) == Decision(1, settled=True)


def test_rounding_and_the_kind_of_exception_are_no_disagreement():
    one = mutant(["[0.3]", "2", "!KeyError", "4"])
    other = mutant(["[0.30000000000000004]", "2.0", "!IndexError", "4"])
    assert decide([one, other], ORIGINAL, more=True) == Decision(0, settled=True)


def test_a_tie_is_a_question_with_the_input_that_separates():
    assert decide(TIE, ORIGINAL, more=False) == Decision(0, 1, 2, settled=False)


def test_the_question_prefers_an_input_that_both_answer():
    readings = [mutant(["!KeyError", "2", "3", "4"]), mutant(["1", "!KeyError", "3", "9"])]
    assert decide(readings, ORIGINAL, more=False).separating == 3


def test_a_modest_lead_waits_for_samples_if_there_are_any():
    readings = [mutant("1234", 1), mutant("1294", 3)]
    assert not decide(readings, ORIGINAL, more=True).settled
    assert decide(readings, ORIGINAL, more=False).settled


def test_samples_break_a_tie_and_the_small_edit_is_kept():
    decision = decide([*TIE, sample("1294"), sample("1294")], ORIGINAL, more=True)
    assert (decision.best, decision.settled) == (1, True)


def test_failing_samples_are_weak_evidence():
    readings = [*TIE, *[sample("7797", passed=False)] * 2]
    assert not decide(readings, ORIGINAL, more=True).settled
    assert decide(readings, ORIGINAL, more=False) == Decision(1, 0, 2, settled=True)


def test_copies_of_the_faulty_function_are_no_evidence():
    readings = [mutant("1234"), mutant("1204"), *[sample("0000", passed=False)] * 8]
    assert not decide(readings, ORIGINAL, more=False).settled


def test_a_small_models_lone_sample_waits_for_a_second():
    assert not decide([sample("1234")], ORIGINAL, more=True).settled
    assert decide([sample("1234")] * 2, ORIGINAL, more=True).settled
    assert decide([sample("1234")], ORIGINAL, more=False).settled


def test_a_fix_that_crashes_loses():
    decision = decide([mutant(["!IndexError"] * 3 + ["4"]), mutant("1234")], ORIGINAL, more=False)
    assert (decision.best, decision.settled) == (1, True)


def test_with_no_inputs_different_edits_are_rivals():
    original = Reading("original", "quickfix", 0, False, ())
    one, other = (Reading(text, "quickfix", 1, True, ()) for text in ("a < b", "a != b"))
    assert decide([one], original, more=True).settled
    assert decide([one, other], original, more=False) == Decision(0, 1, None, settled=False)
    echo = Reading("a!=b", "model", 0, True, ())
    assert decide([one, other, echo], original, more=False) == Decision(1, 0, None, settled=True)


def test_every_ending_is_an_acceptance_a_question_or_nothing():
    random = Random(0)
    for _ in range(300):
        outputs = ["".join(random.choices("01!", k=4)) for _ in range(random.randrange(6))]
        readings = [
            random.choice((mutant(o, random.randrange(5)), sample(o), sample(o, False))) for o in outputs
        ]
        decision = decide(readings, ORIGINAL, more=False)
        if decision.best is None:
            assert not any(reading.passed for reading in readings)
            continue
        assert readings[decision.best].passed
        if not decision.settled:
            best, rival = readings[decision.best], readings[decision.rival]
            assert rival.passed
            assert best.outputs[decision.separating] != rival.outputs[decision.separating]
