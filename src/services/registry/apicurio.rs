//! Apicurio's own API, in its versions 2 and 3.

use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::api::{Draft, NoSchema, Version};
use super::http::{Http, HttpFailure, base_url, joined};
use super::references::{Reference, referenced};
use crate::config::RegistrySettings;
use crate::core::decode::{ApicurioId, Format, SchemaId, WriterSchema};
use crate::core::encode::Prefix;
use crate::core::value::excerpt;

const DEFAULT_GROUP: &str = "default";

pub struct Apicurio {
    http: Http,
    base: Url,
    is_v3: bool,
    /// Where `produce` registers, and which id it writes.
    group: String,
    written_id: ApicurioId,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ArtifactVersion {
    name: String,
    group_id: Option<String>,
    artifact_id: String,
    version: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    global_id: u64,
    content_id: u64,
    version: Value,
}

#[derive(Deserialize)]
struct CreatedInV3 {
    version: Metadata,
}

#[derive(Deserialize)]
struct ErrorBody {
    name: String,
    /// Version 3 has the title instead.
    message: Option<String>,
    title: Option<String>,
}

impl Reference for ArtifactVersion {
    fn name(&self) -> &str {
        &self.name
    }

    fn target(&self) -> String {
        let version = self.version.as_deref().unwrap_or("latest");
        let [version, artifact] = [version, &self.artifact_id].map(|it| excerpt(it.as_bytes()));
        format!("version {version} of {artifact}")
    }
}

impl Apicurio {
    pub fn new(settings: &RegistrySettings, id: Option<ApicurioId>) -> Result<Self, String> {
        let url = base_url(settings)?;
        // A server of version 3 has the older API too.
        let (base, is_v3) = match url.path().trim_end_matches('/') {
            path if path.ends_with("/v3") => (url, true),
            path if path.ends_with("/v2") => (url, false),
            path if path.ends_with("/apis/registry") => (joined(&url, &["v2"]), false),
            _ => (joined(&url, &["apis", "registry", "v2"]), false),
        };
        Ok(Self {
            http: Http::new(settings, explain)?,
            base,
            is_v3,
            group: settings.group.clone().unwrap_or(DEFAULT_GROUP.into()),
            written_id: id.unwrap_or(if is_v3 { ApicurioId::Content } else { ApicurioId::Global }),
        })
    }

    pub async fn schema(&self, kind: ApicurioId, id: u64) -> Result<WriterSchema, NoSchema> {
        let ids = if kind == ApicurioId::Global { "globalIds" } else { "contentIds" };
        let url = joined(&self.base, &["ids", ids, &id.to_string()]);
        let (text, own) = self.stored(&url, url.clone()).await?;
        let format = format_of(&text);
        let references = match format {
            Format::Json => Vec::new(),
            _ => referenced(&own, format, |it| self.follow(it)).await?,
        };
        WriterSchema::parse(format, &text, &references).map_err(NoSchema::Unusable)
    }

    async fn follow(
        &self,
        reference: ArtifactVersion,
    ) -> Result<(String, Vec<ArtifactVersion>), HttpFailure> {
        let group = reference.group_id.as_deref().unwrap_or(DEFAULT_GROUP);
        let newest = if self.is_v3 { "branch=latest" } else { "latest" };
        let version = reference.version.as_deref().unwrap_or(newest);
        let url = joined(&self.artifacts(group), &[&reference.artifact_id, "versions", version]);
        let content = if self.is_v3 { joined(&url, &["content"]) } else { url.clone() };
        self.stored(&url, content).await
    }

    /// The references come first: their JSON shows that it is no web page that answers.
    async fn stored(
        &self,
        url: &Url,
        content: Url,
    ) -> Result<(String, Vec<ArtifactVersion>), HttpFailure> {
        let http = &self.http;
        let references = http.json(http.client.get(joined(url, &["references"]))).await?;
        Ok((http.text(http.client.get(content)).await?, references))
    }

    pub async fn probe(&self) -> Result<(), HttpFailure> {
        let url = joined(&self.base, &["ids", "globalIds", &i32::MAX.to_string()]);
        match self.stored(&url, url.clone()).await {
            Ok(_) | Err(HttpFailure::Absent) => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    pub async fn latest(&self, artifact: &str) -> Result<Version, HttpFailure> {
        let newest: &[&str] =
            if self.is_v3 { &[artifact, "versions", "branch=latest"] } else { &[artifact, "meta"] };
        let url = joined(&self.artifacts(&self.group), newest);
        self.version(self.http.json(self.http.client.get(url)).await?)
    }

    pub async fn register(&self, draft: &Draft<'_>) -> Result<Version, HttpFailure> {
        let references = Value::from_iter(draft.imports.iter().map(|(name, version)| {
            json!({ "name": name, "groupId": self.group, "artifactId": name, "version": version.number })
        }));
        let mut content = json!({ "content": draft.text, "references": references });
        let mut url = self.artifacts(&self.group);
        if self.is_v3 {
            let is_protobuf = draft.format == Format::Protobuf;
            content["contentType"] =
                if is_protobuf { "application/x-protobuf" } else { "application/json" }.into();
            let body = json!({
                "artifactId": draft.subject,
                "artifactType": draft.type_name(),
                "firstVersion": { "content": content },
            });
            url.query_pairs_mut().append_pair("ifExists", "FIND_OR_CREATE_VERSION");
            let CreatedInV3 { version } =
                self.http.json(self.http.client.post(url).json(&body)).await?;
            return self.version(version);
        }
        url.query_pairs_mut().append_pair("ifExists", "RETURN_OR_UPDATE");
        let request = (self.http.client.post(url))
            .header("x-registry-artifactid", draft.subject)
            .header("x-registry-artifacttype", draft.type_name())
            .header(CONTENT_TYPE, "application/create.extended+json");
        self.version(self.http.json(request.body(content.to_string())).await?)
    }

    /// With an id as long as the serializers of this API's version write it.
    fn version(&self, stored: Metadata) -> Result<Version, HttpFailure> {
        let kind = self.written_id;
        let id = if kind == ApicurioId::Global { stored.global_id } else { stored.content_id };
        let short = u32::try_from(id)
            .map_err(|_| HttpFailure::Other(format!("its id {id} is too large for a prefix")))?;
        let prefix = if self.is_v3 { Prefix::Apicurio3(short) } else { Prefix::Apicurio2(id) };
        Ok(Version { id: SchemaId::Apicurio(kind, id), prefix, number: stored.version })
    }

    fn artifacts(&self, group: &str) -> Url {
        joined(&self.base, &["groups", group, "artifacts"])
    }
}

/// Version 2 doesn't say what type of schema an id has.
fn format_of(text: &str) -> Format {
    fn is_avro(schema: &Value) -> bool {
        match schema["type"].as_str() {
            _ if schema.get("$schema").is_some() => false,
            Some("array") => is_avro(&schema["items"]),
            Some(name) => !["object", "integer", "number"].contains(&name),
            None => schema.is_string() || schema.is_array(),
        }
    }
    match serde_json::from_str(text) {
        Ok(schema) if is_avro(&schema) => Format::Avro,
        Ok(_) => Format::Json,
        // Avro's parser has the better words for JSON that is broken.
        Err(_) if text.trim_start().starts_with(['{', '[']) => Format::Avro,
        Err(_) => Format::Protobuf,
    }
}

fn explain(status: StatusCode, body: &[u8]) -> Option<HttpFailure> {
    let ErrorBody { name, message, title } = serde_json::from_slice(body).ok()?;
    // For a path that it doesn't serve, the name is this ending alone.
    let lacking = name.strip_suffix("NotFoundException");
    match (status.as_u16(), lacking) {
        (404, Some("Artifact" | "Branch" | "Content" | "Group" | "Version")) => {
            Some(HttpFailure::Absent)
        }
        (409 | 422, _) => Some(HttpFailure::quoting(status, &message.or(title)?)),
        (400, _) if name == "RuleViolationException" => {
            Some(HttpFailure::quoting(status, &message.or(title)?))
        }
        _ => None,
    }
}
