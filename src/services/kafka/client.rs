//! What all Kafka clients share: their settings, their log, and their errors.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, ClientContext};

use super::tokens::Tokens;
use super::{Error, Result, oidc, raw};
use crate::config::{KafkaSettings, OIDC_PROPERTIES};
use crate::services::throttle::Throttle;

/// Every client meets the same outage, again and again.
pub(super) static WARNINGS: Throttle = Throttle::new();

/// The user's properties on top of ours and of a role's `defaults`.
pub fn client_config(settings: &KafkaSettings, defaults: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    let common = [
        ("bootstrap.servers", settings.brokers.as_str()),
        ("client.id", "tallyfold"),
        ("socket.keepalive.enable", "true"),
        // Each new client waits for half of this before it connects.
        ("reconnect.backoff.ms", "20"),
        ("reconnect.backoff.max.ms", "2000"),
        ("enable.metrics.push", "false"),
    ];
    let own = settings.properties.iter().map(|(name, value)| (name.as_str(), value.expose()));
    for (name, value) in common.into_iter().chain(defaults.iter().copied()).chain(own) {
        config.set(name, value);
    }
    // Only a member may bear it, and each one its own.
    config.remove("group.instance.id");
    // The OpenSSL that is built in looks for authorities only where these variables point.
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if config.get("ssl.ca.location").is_none()
        && !is_set("SSL_CERT_FILE")
        && !is_set("SSL_CERT_DIR")
    {
        config.set("ssl.ca.location", "probe");
    }
    let is_debugging = config.get("debug").is_some();
    config.set_log_level(if is_debugging {
        RDKafkaLogLevel::Debug
    } else {
        RDKafkaLogLevel::Warning
    });
    config
}

/// Makes a client. rdkafka's own error would quote the value at fault, which may be a secret.
pub fn create<T: FromClientConfigAndContext<C>, C: ClientContext>(
    config: &ClientConfig,
    context: C,
) -> Result<T> {
    let mut native = config.clone();
    for name in OIDC_PROPERTIES {
        native.remove(name);
    }
    native.create_with_context(context).map_err(|error| {
        let cause = match error {
            KafkaError::ClientConfig(_, cause, name, _) => format!("{name}: {cause}"),
            KafkaError::ClientCreation(cause) => cause,
            _ => "a value holds a NUL".into(),
        };
        Error::Settings(Context::new(config).scrub(&cause))
    })
}

pub struct Context {
    secrets: Vec<String>,
    last_error: Mutex<Option<Error>>,
    /// Counts callbacks, since `poll` does not tell whether it served one.
    served: AtomicU64,
    tokens: Option<Arc<Tokens>>,
    /// Tells which token the client was last given.
    token_expires_at_ms: AtomicI64,
}

impl Context {
    pub fn new(config: &ClientConfig) -> Self {
        let is_secret = |name: &str| {
            ["password", "secret", "passphrase", ".pem", ".config"]
                .iter()
                .any(|end| name.ends_with(end))
        };
        let properties = config.config_map().into_iter();
        let secrets = properties.filter(|(name, value)| is_secret(name) && !value.is_empty());
        let secrets = secrets.map(|(_, value)| value.to_string()).collect();
        Self {
            secrets,
            last_error: Mutex::default(),
            served: AtomicU64::new(0),
            tokens: oidc::tokens(config),
            token_expires_at_ms: AtomicI64::new(0),
        }
    }

    /// Gives the client a new token if one has come. Call it before using the client, and often.
    pub(super) fn log_in<C: ClientContext>(&self, client: &Client<C>) {
        let Some(tokens) = &self.tokens else { return };
        let given = tokens.current().and_then(|token| {
            let expiry = token.expires_at_ms;
            let is_new = self.token_expires_at_ms.swap(expiry, Ordering::Relaxed) != expiry;
            if is_new && !raw::set_token(client, &token) {
                let cause = "the identity provider's token has expired or is malformed, or the mechanism is not OAUTHBEARER";
                return Err(Error::Denied(cause.into()));
            }
            Ok(())
        });
        if let Err(error) = given {
            WARNINGS.warn(error.to_string());
            *self.last_error.lock().expect("no holder panics") = Some(error);
        }
    }

    fn scrub(&self, text: &str) -> String {
        self.secrets.iter().fold(text.into(), |text, secret| text.replace(secret, "<secret>"))
    }

    /// Why the brokers can't be reached, which says more than a call's own "timed out".
    pub fn take_error(&self) -> Option<Error> {
        self.last_error.lock().expect("no holder panics").take()
    }

    pub(super) fn write_log(&self, level: i32, facility: &str, message: &str) {
        // Failed connections also arrive as errors, and one role's settings are harmless in another.
        if level <= RDKafkaLogLevel::Warning as i32 && !matches!(facility, "FAIL" | "CONFWARN") {
            WARNINGS.warn(format!("Kafka: {}", self.scrub(message)));
        } else {
            tracing::debug!(facility, "{}", self.scrub(message));
        }
    }

    pub(super) fn note_served(&self) {
        self.served.fetch_add(1, Ordering::Relaxed);
    }
}

impl AsRef<Self> for Context {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.note_served();
        self.write_log(level as i32, facility, message);
    }

    fn stats_raw(&self, _: &[u8]) {
        self.note_served();
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, Authentication, SaslAuthenticationFailed};
        let mut last = self.last_error.lock().expect("no holder panics");
        let error = match error.rdkafka_error_code() {
            Some(Authentication | SaslAuthenticationFailed) => Error::Denied(self.scrub(reason)),
            // It follows the error that gives the cause.
            Some(AllBrokersDown) if last.is_some() => return,
            _ => Error::Unavailable(self.scrub(reason)),
        };
        WARNINGS.warn(error.to_string());
        *last = Some(error);
    }
}

impl ConsumerContext for Context {}

/// Serves all of a consumer's waiting callbacks, and hands on what else its queue holds.
pub(super) fn drain<C: ConsumerContext + AsRef<Context>>(
    consumer: &BaseConsumer<C>,
    mut each: impl FnMut(KafkaResult<BorrowedMessage<'_>>),
) {
    use rdkafka::consumer::Consumer;
    let context: &Context = (**consumer.context()).as_ref();
    context.log_in(consumer.client());
    let served = &context.served;
    loop {
        let before = served.load(Ordering::Relaxed);
        match consumer.poll(Duration::ZERO) {
            Some(event) => each(event),
            None if served.load(Ordering::Relaxed) == before => return,
            None => {}
        }
    }
}

/// Settings that the guarantee rests on. The configuration may not name them.
pub(super) fn consumer_config(settings: &KafkaSettings, defaults: &[(&str, &str)]) -> ClientConfig {
    let mut config = client_config(settings, defaults);
    config
        .set("group.id", &settings.group)
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("auto.offset.reset", "error")
        .set("isolation.level", "read_committed")
        .set("allow.auto.create.topics", "false")
        .set("check.crcs", "true");
    config
}
