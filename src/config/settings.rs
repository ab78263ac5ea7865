//! The `[database]`, `[registry]`, `[flush]`, `[rejects]` and `[http]` sections.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use url::Url;

use super::error::Fault;
use super::reader::{DAY, Item, Table};
use super::{
    DatabaseSettings, FlushSettings, HttpSettings, RegistrySettings, RejectSettings, Secret,
};
use crate::core::decode::{ApicurioId, Framing};
use crate::core::problem::Problem;

const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const DEFAULT_BUDGET_BYTES: usize = 256 << 20;

pub fn database(table: &Table<'_>) -> Result<DatabaseSettings, Fault> {
    table.only(&["url", "schema", "manage_tables", "timeout"])?;
    let url = table.address("url", "\"${DATABASE_URL}\"", database_url)?;
    let schema = table.optional("schema", |item| match item.nonempty_text()? {
        _ if !url.is_empty() && !url.starts_with("postgres") => {
            Err(item.key_fault(Problem::new("`schema` is only for PostgreSQL").help("remove it")))
        }
        name if name.len() > 63 => Err(item.must_be("at most 63 bytes long")),
        name => Ok(name),
    })?;
    Ok(DatabaseSettings {
        url: Secret::new(url),
        schema,
        manage_tables: table.optional("manage_tables", Item::flag)?.unwrap_or(true),
        timeout: wait(table, "timeout", Duration::from_secs(20))?,
    })
}

fn database_url(item: &Item<'_>) -> Result<String, Fault> {
    let text = item.text()?;
    let url = text.trim();
    match url.split_once(':') {
        Some(("postgres" | "postgresql" | "mysql" | "mariadb", rest)) if rest.starts_with("//") => {
            check_server_url(url).map(|()| url.into()).map_err(|problem| item.fault(problem))
        }
        // A path that the environment gives is relative to the shell that gave it.
        Some(("sqlite", _)) if !item.written().is_some_and(|written| written.contains(url)) => {
            Ok(url.into())
        }
        Some(("sqlite", rest)) => Ok(match rest.strip_prefix("//").unwrap_or(rest) {
            file if file.starts_with(":memory:") || Path::new(file).is_absolute() => url.into(),
            file => {
                let folder =
                    item.base_dir().to_string_lossy().replace('%', "%25").replace('?', "%3F");
                format!("sqlite://{}", Path::new(&folder).join(file).display())
            }
        }),
        _ => Err(item.must_be("a postgres://, mysql://, mariadb:// or sqlite:// URL")),
    }
}

fn check_server_url(url: &str) -> Result<(), Problem> {
    let url = Url::parse(url).map_err(|cause| {
        Problem::new(format!("the database's URL is malformed: {cause}"))
            .help("percent-encode any / ? # @ or % in its password")
    })?;
    // It would go to the server as a name, and into the server's log.
    if url.path().contains('=') || url.host_str().is_some_and(|host| host.contains('=')) {
        return Err(Problem::new("the database's URL has a parameter in its host or path").help(
            "write USER:PASSWORD@HOST/DATABASE?NAME=VALUE&NAME=VALUE, and %3D for an = in a name",
        ));
    }
    Ok(())
}

pub fn registry(table: &Table<'_>) -> Result<Option<RegistrySettings>, Fault> {
    let kind = registry_kind(table)?;
    let has_no_url = table.optional("url", Item::text)?.map(|url| url.is_empty());
    let url = match (kind, has_no_url) {
        (Framing::Glue, None | Some(true)) => String::new(),
        _ if !table.is_present() || has_no_url == Some(true) => return Ok(None),
        _ => table.address("url", "\"http://localhost:8081\"", |item| {
            let url = item.text()?;
            match Url::parse(&url).as_ref().map(Url::scheme) {
                _ if kind != Framing::Confluent && url.contains("/apis/ccompat") => Err(item
                    .fault(
                        Problem::new("this is the URL of the API that imitates Confluent's").help(
                            "end it in /apis/registry/v2 or /apis/registry/v3, or remove `kind`",
                        ),
                    )),
                Ok("http" | "https") => Ok(url.trim().into()),
                _ => Err(item.must_be("an http:// or https:// URL")),
            }
        })?,
    };
    let (user, token) = (credential(table, "user")?, credential(table, "token")?);
    if user.is_some() && token.is_some() {
        let problem = Problem::new("the registry has both a `user` and a `token`");
        return Err(table.fault(problem.help("keep the one that it expects")));
    }
    let password = credential(table, "password")?;
    if password.is_some() {
        table.address("user", "\"${REGISTRY_USER}\"", Item::nonempty_text)?;
    }
    Ok(Some(RegistrySettings {
        kind,
        url: Secret::new(url),
        region: table
            .optional("region", |item| match item.text()? {
                name if name.chars().all(|it| it.is_ascii_alphanumeric() || it == '-') => Ok(name),
                _ => Err(item.must_be("the name of a region, like eu-west-1")),
            })?
            .filter(|name| !name.is_empty()),
        group: table
            .optional("group", Item::nonempty_text)?
            .or(table.optional("name", Item::nonempty_text)?),
        user,
        password: password.map(Secret::new),
        token: token.map(Secret::new),
        ca_file: table.optional("ca_file", Item::file)?,
    }))
}

/// It also refuses the keys that only other kinds have.
fn registry_kind(table: &Table<'_>) -> Result<Framing, Fault> {
    const LOGIN: [&str; 3] = ["user", "password", "token"];
    let ids = [("global", ApicurioId::Global), ("content", ApicurioId::Content)];
    let id = table.optional("id", |item| item.choice("kind of id", &ids))?;
    let kinds = [
        ("confluent", Framing::Confluent),
        ("apicurio", Framing::Apicurio(id)),
        ("glue", Framing::Glue),
    ];
    let kind = table.optional("kind", |item| item.choice("kind", &kinds))?.unwrap_or_default();
    let own_keys = |kind| match kind {
        Framing::Confluent => LOGIN.to_vec(),
        Framing::Apicurio(_) => [&LOGIN[..], &["id", "group"]].concat(),
        Framing::Glue => vec!["region", "name"],
    };
    for item in table.items().filter(|item| !own_keys(kind).contains(&item.key())) {
        if let Some((name, _)) = kinds.iter().find(|(_, it)| own_keys(*it).contains(&item.key())) {
            let problem = format!("`{}` is for a registry with `kind = \"{name}\"`", item.key());
            return Err(item.key_fault(Problem::new(problem)));
        }
    }
    table.only(&[&["kind", "url", "ca_file"], &own_keys(kind)[..]].concat()).map(|()| kind)
}

/// An empty one is none, so that `"${TOKEN:-}"` is optional.
fn credential(table: &Table<'_>, key: &str) -> Result<Option<String>, Fault> {
    Ok(table.optional(key, Item::text)?.filter(|text| !text.is_empty()))
}

pub fn flush(table: &Table<'_>) -> Result<FlushSettings, Fault> {
    table.only(&["interval", "max_memory", "max_keys", "max_repeat_memory", "deadline"])?;
    let budget = |key| Ok(table.optional(key, Item::size)?.unwrap_or(DEFAULT_BUDGET_BYTES));
    Ok(FlushSettings {
        interval: wait(table, "interval", Duration::from_secs(1))?,
        max_memory_bytes: budget("max_memory")?,
        max_keys: table.optional("max_keys", |item| item.count(1..=usize::MAX))?,
        max_repeat_memory_bytes: budget("max_repeat_memory")?,
        deadline: wait(table, "deadline", Duration::from_secs(15))?,
    })
}

fn wait(table: &Table<'_>, key: &str, default: Duration) -> Result<Duration, Fault> {
    Ok(table.optional(key, |item| item.duration(SHORTEST_WAIT))?.unwrap_or(default))
}

pub fn rejects(table: &Table<'_>) -> Result<RejectSettings, Fault> {
    table.only(&["keep", "max_in_a_row"])?;
    let max_in_a_row = table.optional("max_in_a_row", |item| item.count(1..=usize::MAX))?;
    Ok(RejectSettings {
        keep: table.optional("keep", |item| item.duration(Duration::ZERO))?.unwrap_or(30 * DAY),
        max_in_a_row: max_in_a_row.map_or(100_000, |count| count as u64),
    })
}

pub fn http(table: &Table<'_>) -> Result<HttpSettings, Fault> {
    table.only(&["listen", "token"])?;
    let listen = table.optional("listen", |item| {
        let address = item.scalar()?.replace("localhost:", "127.0.0.1:").parse::<SocketAddr>();
        address.map_err(|_| item.must_be("an IP address and a port, like \"127.0.0.1:9464\""))
    })?;
    Ok(HttpSettings { listen, token: credential(table, "token")?.map(Secret::new) })
}
