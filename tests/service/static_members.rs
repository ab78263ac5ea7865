//! `group.instance.id`

use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::support::*;

#[test]
fn workers_keep_their_own_places_in_the_group_and_no_command_fences_them() {
    let setup = Setup::new(Engine::Postgres, 3, USAGE);
    // A worker that came back under another id would wait for longer than the test does.
    let session = [("session.timeout.ms", "290000"), ("group.instance.id", "pod-0")];
    let config = setup.config.with("kafka.workers = 3").with_kafka(&session);
    let observer: BaseConsumer = client(&setup.topic.brokers).create().unwrap();
    for _ in 0..2 {
        let service = config.start();
        wait_until("three members", || {
            let answer = observer.fetch_group_list(Some(config.group()), patience()).unwrap();
            answer.groups().iter().any(|it| it.state() == "Stable" && it.members().len() == 3)
        });
        service.wait_for_partitions(3);
        for command in ["check", "status", "verify"] {
            setup.send(30);
            setup.wait_until_read();
            config.run(&[command]).exits(0);
        }
        setup.send(30);
        setup.assert_exact();
        service.stop();
    }
}
