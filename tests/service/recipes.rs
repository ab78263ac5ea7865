//! The recipes do what their page says.

use std::collections::HashMap;
use std::process::Command;

use crate::support::{Database, Engine, Process, Topic, scratch_folder, setting, unique_name};

const PAGE: &str = include_str!("../../docs/recipes.md");
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn block<'a>(section: &'a str, language: &str) -> &'a str {
    section.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

/// The test's database client gives numbers without trailing zeros.
fn as_read(cell: &str) -> String {
    cell.trim().parse::<f64>().map_or(cell.trim().into(), |number| number.to_string())
}

fn topics_in(recipe: &str) -> Vec<String> {
    let plan = tallyfold::config::parse(recipe, "recipe", ROOT.as_ref(), |_| None).unwrap();
    plan.streams.iter().flat_map(|stream| &stream.topics).map(ToString::to_string).collect()
}

/// Runs the section's commands with topics and a group of its own, and then its query.
fn follow(title: &str) {
    let section = PAGE.split("\n## ").find(|section| section.starts_with(title)).unwrap();
    let commands = block(section, "sh");
    let file = commands.split_whitespace().find(|word| word.ends_with(".toml")).unwrap();
    let database = Database::new(Engine::Postgres);
    let mut text = std::fs::read_to_string(format!("{ROOT}/{file}")).unwrap();
    let topics = topics_in(&text).into_iter().map(|name| (name, Topic::new(&setting("KAFKA"), 3)));
    let topics: HashMap<_, _> = topics.collect();
    for (name, topic) in &topics {
        // Expressions name topics too.
        for quote in ['"', '\''] {
            let [old, new] = [name, &topic.name].map(|name| format!("{quote}{name}{quote}"));
            text = text.replace(&old, &new);
        }
    }
    let mut recipe: toml::Table = text.parse().unwrap();
    recipe["kafka"]["group"] = unique_name().into();
    let folder = scratch_folder();
    let copy = folder.path().join("recipe.toml").display().to_string();
    std::fs::write(&copy, recipe.to_string()).unwrap();

    for line in commands.lines() {
        let words = line.strip_prefix("tallyfold ").unwrap().split_whitespace();
        let mut command = Command::new(Process::binary());
        let words = words.map(|word| topics.get(word).map_or(word, |topic| &topic.name));
        command.args(words.map(|word| if word == file { &copy } else { word })).current_dir(ROOT);
        command.env("KAFKA_BROKERS", setting("KAFKA")).env("DATABASE_URL", &database.url);
        Process::spawn(command).wait().exits(0);
    }
    let table = section.lines().filter(|line| line.starts_with('|')).skip(2);
    let promised = table.map(|line| Vec::from_iter(line.trim_matches('|').split('|').map(as_read)));
    assert_eq!(database.rows(block(section, "sql")), promised.collect::<Vec<_>>());
}

#[test]
fn usage_is_billed_once() {
    follow("API usage");
}

#[test]
fn double_clicks_and_bots_are_not_valid() {
    follow("Banner clicks");
}

#[test]
fn playback_resumes_at_the_latest_position() {
    follow("Resuming playback");
}

#[test]
fn views_and_clicks_of_two_topics_share_a_row() {
    follow("Click-through");
}

#[test]
fn requests_are_grouped_by_their_route() {
    follow("Access logs");
}

#[test]
fn each_order_line_counts_for_its_product() {
    follow("Order lines");
}
