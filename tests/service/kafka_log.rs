//! What a Kafka log holds besides plain records.

use crate::support::*;

#[test]
fn only_committed_transactions_count_and_lag_reaches_zero() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    let service = setup.config.start();
    setup.topic.send_in_transaction((0..50).map(usage))(true);
    setup.topic.send_in_transaction((50..100).map(usage))(false);
    setup.assert_exact();

    // Nothing behind an open transaction may be skipped.
    let end_open = setup.topic.send_in_transaction((100..150).map(usage));
    setup.topic.send_in_transaction((150..200).map(usage))(true);
    end_open(true);
    setup.topic.send_in_transaction((200..250).map(usage))(false);

    // Each partition has half of the records, and a marker of each transaction.
    wait_until("offsets past the last marker", || setup.next_offsets("daily") == [130, 130]);
    setup.assert_exact();
    service.wait_for_metric("tallyfold_lag_offsets", |lag| lag == 0.0);
    wait_until("Kafka's offsets", || {
        setup.topic.committed_offsets(setup.config.group()) == [Some(130); 2]
    });
    service.stop();
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn until_caught_up_stops_short_of_an_open_transaction() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.send(20);
    let end = setup.topic.send_in_transaction((20..40).map(usage));
    setup.config.catch_up();
    setup.assert_exact();
    end(true);
    wait_until("the transaction's marker", || setup.topic.end_offsets() == [41]);
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn batches_of_every_compression_count() {
    let setup = Setup::new(Engine::Postgres, 2, USAGE);
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        setup.topic.use_producer(&[("compression.type", codec)]);
        setup.send(200);
    }
    setup.config.catch_up();
    setup.assert_exact();
}

#[test]
fn tombstones_and_empty_payloads_alone_in_a_flush_move_the_offset() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let _service = setup.config.start();
    for event in [Event::tombstone("gone"), Event::bad("", ""), usage(0), Event::tombstone("gone")]
    {
        setup.topic.send([event]);
        setup.assert_exact();
        assert_eq!(setup.next_offsets("daily"), setup.topic.end_offsets());
    }
}

#[test]
fn events_that_compaction_takes_during_an_outage_make_their_buckets_partial() {
    let compacted =
        [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let topic = Topic::named(&setting("KAFKA"), &unique_name(), 1, &compacted);
    let setup = Setup::of(topic, Database::new(Engine::Postgres), USAGE);
    let call = |day, key: &str| crate::damage::call(day, "a").key(key).timestamp(day.into());
    setup.config.catch_up();
    setup.topic.send([call(1, "a"), call(2, "b")]);
    setup.config.catch_up();
    setup.topic.send([call(3, "a"), call(3, "b"), call(4, "a"), call(4, "b")]);
    setup.topic.send([call(4, "last").timestamp(1000)]);
    wait_until("compaction", || setup.topic.first_record_offset(0) == 4);
    setup.config.catch_up();
    setup.topic.send([call(5, "next").timestamp(1000)]);
    setup.config.catch_up();
    setup.config.run(&["status"]).exits(0).says(&["from 2024-03-02 to 2024-03-04: compaction"]);
}

#[test]
fn a_compacted_topic_counts_what_it_still_holds_and_marks_it_partial() {
    let compacted =
        [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let topic = Topic::named(&setting("KAFKA"), &unique_name(), 1, &compacted);
    let setup = Setup::of(topic, Database::new(Engine::Postgres), USAGE);
    setup.topic.send((0..100).map(|n| usage(n).key(&format!("key-{}", n % 10)).timestamp(1)));
    // The newest segment is never compacted.
    setup.topic.send([usage(100).key("last").timestamp(1000)]);
    wait_until("compaction", || setup.topic.first_record_offset(0) == 90);
    setup.topic.revise(|sent| sent.retain(|sent| sent.offset >= 90));

    setup.config.catch_up();
    setup.assert_exact();
    assert_eq!(
        setup.database.number("SELECT count(*) FROM tallyfold_buckets WHERE NOT partial"),
        0
    );
}

#[test]
fn a_batch_that_fails_its_checksum_is_neither_counted_nor_skipped() {
    // librdkafka goes on at a wrong place: in a long batch among the key's zeros, which pass for
    // the start of another batch, and after a short one nowhere.
    for key_bytes in [0, 10_000] {
        let setup = Setup::new(Engine::Postgres, 1, USAGE);
        setup.send(20);
        let before = setup.topic.sent();
        let mut fields = usage(0).fields();
        fields["customer"] = "fragile".into();
        setup.topic.send([Event::json(fields).key(&"\0".repeat(key_bytes))]);
        setup.send(20);
        let proxy = Proxy::to_broker(&setup.topic);
        proxy.set(Fault::Damage("fragile"));
        // The second owner meets that batch first.
        for _ in 0..2 {
            let damaged = setup.config.with_brokers(&proxy.address);
            damaged.run(&["run", "--until-caught-up"]).exits(1).says(&["daily", "corrupt"]);
            assert_eq!(setup.next_offsets("daily"), [20]);
            setup.assert_rollup_holds("daily", &before);
        }

        setup.config.catch_up();
        setup.assert_exact();
    }
}

#[test]
fn a_corrupt_batch_stops_no_other_partition() {
    let setup = Setup::new(Engine::Postgres, 4, USAGE);
    let mut fields = usage(0).fields();
    fields["customer"] = "fragile".into();
    setup.topic.send([Event::json(fields).key(&"\0".repeat(10_000)).partition(1)]);
    setup.send(400);
    let proxy = Proxy::to_broker(&setup.topic);
    proxy.set(Fault::Damage("fragile"));
    let service = setup.config.with_brokers(&proxy.address).start();
    assert_contains(&setup.wait_until_stopped("daily", 1), "corrupt");
    setup.send(400);
    wait_until("the other partitions", || setup.next_offsets("daily") == [200, 0, 200, 200]);

    proxy.set(Fault::None);
    setup.assert_exact();
    service.stop();
}

#[test]
fn a_batch_that_unpacks_to_more_than_the_limit_stops_with_its_remedy() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    let send_batch = |megabytes: usize| {
        let event = usage(0).fields().to_string().replacen(
            '{',
            &format!("{{{}", " ".repeat(10_000_000)),
            1,
        );
        let (count, most) = (megabytes / 10, "1000000000");
        let one_batch = [
            ("compression.type", "zstd"),
            ("linger.ms", "60000"),
            ("batch.size", most),
            ("message.max.bytes", most),
            ("queue.buffering.max.kbytes", "1000000"),
            ("batch.num.messages", &count.to_string()),
        ];
        setup.topic.flood(&one_batch, std::iter::repeat_n(event, count));
    };
    send_batch(60);
    send_batch(210);
    let stopped = setup.config.run(&["run", "--until-caught-up"]).exits(1);
    assert!(
        !stopped
            .says(&["offset 6", "64 MiB", "receive.message.max.bytes"])
            .text()
            .contains("corrupt")
    );
    assert_eq!(setup.events_read("daily"), 6);

    setup.config.with_kafka(&[("receive.message.max.bytes", "630000000")]).catch_up();
    assert_eq!(setup.events_read("daily"), 27);
}

#[test]
fn records_in_slow_tiered_storage_are_read_exactly_once() {
    let setup = Setup::new(Engine::Postgres, 1, USAGE);
    setup.send(20);
    let mut fields = usage(0).fields();
    fields["customer"] = "archived".into();
    setup.topic.send([Event::json(fields)]);
    let proxy = Proxy::to_broker(&setup.topic);
    proxy.set(Fault::SlowStorage("archived"));
    // Each batch is fetched alone, so that the stall comes after some records.
    let config =
        setup.config.with_brokers(&proxy.address).with_kafka(&[("fetch.message.max.bytes", "1")]);
    let service = config.start();
    proxy.wait_for_hits(1);
    setup.assert_exact();
    config.run(&["verify"]).exits(0);

    // Only the partition's end takes the offset past the marker. New records then move it back.
    setup.topic.send_in_transaction([usage(1)])(true);
    wait_until("the partition's end", || setup.next_offsets("daily") == [23]);
    for _ in 0..2 {
        setup.send(20);
        setup.assert_exact();
    }
    service.stop();
}
