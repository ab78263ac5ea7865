use std::time::Duration;

use super::*;

const SECOND: i64 = 1_000_000;

fn repeats() -> Repeats {
    let (window, grace) = (Duration::from_secs(10), Duration::from_secs(60));
    Repeats { by: vec![], window, grace, drop: false, partitioned: true }
}

fn memory() -> RepeatMemory {
    RepeatMemory::new(&repeats())
}

fn verdict(memory: &mut RepeatMemory, offset: i64, who: i64, time: i64) -> (bool, Option<Doubt>) {
    let identity = Identity::of(&who.to_le_bytes());
    let is_repeat = memory.is_repeat(identity, time);
    let doubt = if is_repeat { None } else { memory.remember(identity, offset, time) };
    memory.observe(offset, time);
    (is_repeat, doubt)
}

fn judge(memory: &mut RepeatMemory, offset: i64, who: i64, time: i64) -> bool {
    verdict(memory, offset, who, time).0
}

#[test]
fn a_repeat_is_near_any_earlier_event_that_was_no_repeat() {
    let mut memory = memory();
    let verdicts = [0, 9, 10, 30, 19, 20, -9, -10].map(|at| judge(&mut memory, 0, 1, at * SECOND));
    assert_eq!(verdicts, [false, true, false, false, true, false, true, false]);
}

#[test]
fn verdicts_are_the_same_after_any_flushes_and_restarts() {
    let mut random = fastrand::Rng::with_seed(4);
    let (mut steady, mut restarted, mut stored) = (memory(), memory(), Vec::new());
    let mut found = 0;
    for offset in 0..40_000 {
        let lateness =
            if random.u8(..10) == 0 { random.i64(-100..200) } else { random.i64(..3).max(0) };
        let (who, time) = (random.i64(0..300), offset * SECOND / 20 - lateness * SECOND);
        let expected = verdict(&mut steady, offset, who, time);
        assert_eq!(verdict(&mut restarted, offset, who, time), expected, "at {offset}");
        found += i32::from(expected.0);
        if random.u16(..500) == 0 {
            let batch = restarted.seal();
            let (clock, horizon) = (batch.clock.clone(), batch.horizon);
            stored.push(batch);
            stored.retain(|batch| batch.seen_until >= horizon);
            let pieces = stored.iter().flat_map(Remembered::pieces).map(Vec::from);
            restarted = RepeatMemory::restore(&repeats(), &clock, pieces);
        }
    }
    assert!(found > 1000 && stored.len() < 30);
}

#[test]
fn stray_times_neither_expire_the_memory_nor_pin_it() {
    let mut memory = memory();
    for offset in 0..200_000 {
        let time = offset * SECOND / 100;
        let stray = if offset % 1000 == 7 { 3500 * SECOND } else { 0 };
        assert!(!judge(&mut memory, offset, offset, time + stray));
        if offset % 1000 == 999 {
            assert!(memory.is_repeat(Identity::of(&(offset - 900).to_le_bytes()), time));
        }
    }
    // 70 s and an eighth, two blocks of events, and the strays are remembered.
    assert!(memory.bytes_in_memory() < 48 * (7875 + 512 + 200), "{}", memory.bytes_in_memory());
}

#[test]
fn a_burst_from_a_fast_clock_makes_it_forget_nothing() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..40 {
        let (before, burst) = (random.i64(1..12_000), random.i64(1..5000));
        let skew = 1 << random.u8(20..38);
        let (mut memory, time) = (memory(), |offset| offset * SECOND / 100);
        for offset in 0..before + burst {
            judge(
                &mut memory,
                offset,
                offset,
                time(offset) + if offset < before { 0 } else { skew },
            );
        }
        // All that came in the last 70 s.
        for (offset, who) in (before + burst..).zip((before + burst - 7000).max(0)..before) {
            assert!(judge(&mut memory, offset, who, time(who)), "{before}, {burst}, {skew}: {who}");
        }
    }
}

#[test]
fn a_repeat_is_never_taken_for_new_without_a_doubt() {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut memory, mut missed) = (memory(), 0);
    for who in 0..30_000 {
        let time = |who| who * SECOND / 50;
        assert_eq!(verdict(&mut memory, 2 * who, who, time(who)), (false, None));
        let again = who - random.i64(0..=who.min(5000));
        if random.u8(..10) == 0 {
            let (is_repeat, doubt) = verdict(&mut memory, 2 * who + 1, again, time(again));
            assert!(is_repeat || doubt == Some(Doubt::Late), "{again} after {who}");
            missed += i32::from(!is_repeat);
        }
    }
    assert!(missed > 100);
}

#[test]
fn a_quiet_topic_is_forgotten_too() {
    let mut memory = memory();
    for offset in 0..50_000 {
        judge(&mut memory, offset, offset, offset * SECOND);
    }
    assert!(memory.bytes_in_memory() < 48 * 19 * 256, "{}", memory.bytes_in_memory());
}

#[test]
fn missing_entries_put_their_time_in_doubt() {
    let mut memory = memory();
    judge(&mut memory, 0, 1, 100 * SECOND);
    let mut emptied = RepeatMemory::restore(&repeats(), &memory.seal().clock, []);
    assert_eq!(verdict(&mut emptied, 1, 1, 109 * SECOND), (false, Some(Doubt::Deleted)));
    assert_eq!(verdict(&mut emptied, 2, 2, 110 * SECOND), (false, None));
}

#[test]
fn a_clock_of_format_1_has_forgotten_what_it_had() {
    let stored: Vec<_> = [1000 * SECOND, 3, 999].into_iter().flat_map(i64::to_le_bytes).collect();
    let mut memory = RepeatMemory::restore(&repeats(), &stored, []);
    assert_eq!(verdict(&mut memory, 800, 1, 939 * SECOND), (false, Some(Doubt::Late)));
    assert_eq!(verdict(&mut memory, 801, 2, 940 * SECOND), (false, None));
}

#[test]
fn a_remembered_event_takes_under_48_bytes() {
    let mut memory = memory();
    for offset in 0..150_000 {
        judge(&mut memory, offset, offset, 0);
        assert!(offset < 1000 || memory.bytes_in_memory() < 48 * offset as usize);
    }
    assert_eq!(memory.seal().pieces().map(<[u8]>::len).sum::<usize>(), 24 * 150_000);
}

#[test]
fn what_is_forgotten_within_a_batch_is_not_stored() {
    let mut memory = memory();
    for offset in 0..100_000 {
        judge(&mut memory, offset, offset, offset * SECOND / 100);
    }
    assert!(memory.unflushed_bytes() < 24 * 20_000);
    // 70 s and an eighth of events, and those since the middle of the last whole block.
    let stored = memory.seal().entries.len() / 24;
    assert!((7875..8387).contains(&stored), "{stored}");
}

#[test]
fn the_stored_form_never_changes() {
    let mut memory = memory();
    memory.remember(Identity::of(b""), 0, 258);
    let expected = *b"\x7f\x49\x8d\x46\x24\xc3\x01\x60\xd8\x98\x47\x01\0\0\0\0\x02\x01\0\0\0\0\0\0";
    assert_eq!(memory.seal().entries, expected);
}
