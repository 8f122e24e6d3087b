"""How the driver shares its time among levers."""

from compiler_rl.search.schedule import Schedule


def after(*savings, is_timed=True, count=None):
    """A schedule in which each lever has had a turn, and has saved that much in each second."""
    schedule = Schedule(count or len(savings), is_timed=is_timed)
    for lever, each in enumerate(savings):
        schedule.begin(lever)
        for saved in each:
            schedule.note(lever, saved, 1)
    return schedule


def test_the_lever_that_has_lately_saved_most_goes_next():
    faded, steady = [900] + [0] * 30, [10] * 5
    assert after(faded, steady, [1] * 5).choose(2, 0.5) == 1


def test_a_turn_does_not_end_for_a_small_difference():
    assert after([12] * 5, [10] * 5).choose(1, 0.5) == 1


def test_a_new_lever_gets_its_turn_when_savings_fade_or_its_time_has_come():
    assert after([50] * 5, count=2).choose(0, 0.1) == 0
    assert after([50] * 5, count=2).choose(0, 0.5) == 1
    assert after([50] * 5 + [1] * 15, count=2).choose(0, 0.1) == 1


def test_a_lever_with_nothing_to_try_comes_back_once_another_has_changed_the_program():
    schedule = after([100], [0])
    schedule.rest(0)
    assert schedule.choose(1, 0.5) == 1
    schedule.note(1, 1, 1)
    assert schedule.choose(1, 0.5) == 0


def test_without_a_clock_each_lever_has_one_turn():
    schedule = after([100], [1], is_timed=False)
    schedule.rest(0)
    schedule.note(1, 1, 1)
    assert schedule.choose(1, 0) == 1
    schedule.rest(1)
    assert schedule.choose(1, 0) is None


def test_a_lever_whose_savings_vanish_in_the_real_build_loses_its_turn():
    schedule = Schedule(2, is_timed=True)
    for lever, saved in enumerate([100, 10]):
        schedule.begin(lever)
        schedule.note(lever, saved, seconds=1)
        schedule.confirm(lever, saved)
    schedule.begin(0)
    schedule.note(0, 100, seconds=1)
    assert schedule.choose(0, 0.5) == 0

    schedule.confirm(0, 101)

    assert schedule.choose(0, 0.5) == 1
