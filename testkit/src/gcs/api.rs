//! The fake's routes, and the shapes of its requests and replies.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hyper::header::CONTENT_TYPE;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::GcsFake;
use super::auth::Auth;
use super::bucket::{Bucket, Denial};
use crate::http::{Request, Response, gcs_error, json_response, response};

const PAGE: usize = 1000;

/// An error's status, reason and message.
struct Failed(u16, &'static str, String);

type Answer = Result<Response, Failed>;
type Query = HashMap<String, String>;

#[derive(Debug, Default)]
pub(super) struct Api {
    pub(super) auth: Auth,
    pub(super) bucket: Bucket,
    pub(super) metadata: Value,
    pub(super) denied: Vec<&'static str>,
    pub(super) terse: bool,
    pub(super) requests: u64,
}

impl Api {
    pub(super) fn answer(&mut self, request: &Request) -> Response {
        self.requests += 1;
        if request.uri().path() == "/token" {
            return self.auth.grant(request);
        }
        self.route(request).unwrap_or_else(|Failed(status, reason, message)| {
            let message = if self.terse && status == 404 { not_found().2 } else { message };
            // A download's errors are plain text.
            if query(request).contains_key("alt") {
                response(status, "text/html", message)
            } else {
                gcs_error(status, reason, &message)
            }
        })
    }

    fn route(&mut self, request: &Request) -> Answer {
        if !self.auth.admits(request) {
            return Err(Failed(401, "authError", "Invalid Credentials".into()));
        }
        let path = request.uri().path();
        let (upload, path) = path.strip_prefix("/upload").map_or((false, path), |p| (true, p));
        let path = path.strip_prefix("/storage/v1/b/").ok_or_else(not_found)?;
        let segments: Vec<_> = path.split('/').collect();
        if segments[0] != GcsFake::BUCKET {
            return Err(Failed(404, "notFound", "The specified bucket does not exist.".into()));
        }
        let query = query(request);
        let decode = |name| percent_decode_str(name).decode_utf8_lossy();
        match (request.method().as_str(), upload, &segments[1..]) {
            ("GET", false, []) => self.describe(),
            ("GET", false, ["o"]) => self.list(&query),
            ("GET", false, ["o", name]) => self.download(&decode(name), &query),
            ("DELETE", false, ["o", name]) => self.delete(&decode(name), &query),
            ("POST", true, ["o"]) => self.insert(request, &query),
            _ => Err(not_found()),
        }
    }

    fn describe(&self) -> Answer {
        self.permit("storage.buckets.get")?;
        let mut metadata = self.metadata.clone();
        metadata["name"] = GcsFake::BUCKET.into();
        Ok(json_response(200, &metadata))
    }

    fn download(&self, name: &str, query: &Query) -> Answer {
        self.permit("storage.objects.get")?;
        expect(query, "alt", "media")?;
        let object = self.bucket.get(name).ok_or_else(|| denied(Denial::NoSuchObject, name))?;
        let mut reply = response(200, "application/json", object.body.clone());
        reply.headers_mut().insert("x-goog-generation", object.generation.into());
        Ok(reply)
    }

    fn insert(&mut self, request: &Request, query: &Query) -> Answer {
        self.permit("storage.objects.create")?;
        expect(query, "uploadType", "multipart")?;
        let (metadata, body) = split_upload(request).ok_or_else(|| invalid("multipart body"))?;
        let name = metadata["name"].as_str().ok_or_else(|| invalid("name"))?.to_owned();
        if self.bucket.get(&name).is_some() {
            self.permit("storage.objects.delete")?;
        }
        let inserted = self.bucket.insert(&name, metadata, body, condition(query)?);
        let generation = inserted.map_err(|denial| denied(denial, &name))?;
        Ok(json_response(200, &json!({ "name": name, "generation": generation.to_string() })))
    }

    fn delete(&mut self, name: &str, query: &Query) -> Answer {
        self.permit("storage.objects.delete")?;
        self.bucket.delete(name, condition(query)?).map_err(|denial| denied(denial, name))?;
        Ok(response(204, "application/json", ""))
    }

    fn list(&self, query: &Query) -> Answer {
        self.permit("storage.objects.list")?;
        let option = |name| query.get(name).map_or("", String::as_str);
        let (prefix, delimiter) = (option("prefix"), option("delimiter"));
        let after = BASE64_STANDARD.decode(option("pageToken")).map_err(|_| invalid("token"))?;
        let direct = |rest: &str| delimiter.is_empty() || !rest.contains(delimiter);
        let mut names = self.bucket.names().filter(|name| {
            name.as_bytes() > after.as_slice() && name.strip_prefix(prefix).is_some_and(direct)
        });
        let page: Vec<_> = names.by_ref().take(PAGE).collect();
        let mut listing = json!({});
        if let Some(last) = page.last() {
            listing["items"] = page.iter().map(|name| json!({ "name": name })).collect();
            if names.next().is_some() {
                listing["nextPageToken"] = BASE64_STANDARD.encode(last).into();
            }
        }
        Ok(json_response(200, &listing))
    }

    fn permit(&self, permission: &str) -> Result<(), Failed> {
        if self.denied.contains(&permission) {
            let message = format!("The caller does not have {permission} access to the resource.");
            return Err(Failed(403, "forbidden", message));
        }
        Ok(())
    }
}

fn query(request: &Request) -> Query {
    let query = request.uri().query().unwrap_or_default();
    url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

fn expect(query: &Query, name: &str, value: &str) -> Result<(), Failed> {
    query.get(name).filter(|given| *given == value).map(drop).ok_or_else(|| invalid(name))
}

fn condition(query: &Query) -> Result<Option<u64>, Failed> {
    let given = query.get("ifGenerationMatch");
    given.map(|text| text.parse().map_err(|_| invalid("ifGenerationMatch"))).transpose()
}

/// The metadata and the data of a `multipart/related` upload of text.
fn split_upload(request: &Request) -> Option<(Value, Bytes)> {
    let content_type = request.headers().get(CONTENT_TYPE)?.to_str().ok()?;
    let boundary = content_type.strip_prefix("multipart/related; boundary=")?;
    let text = str::from_utf8(request.body()).ok()?.trim_end();
    let text = text.strip_prefix(&format!("--{boundary}\r\n"))?;
    let text = text.strip_suffix(&format!("\r\n--{boundary}--"))?;
    let (metadata, data) = text.split_once(&format!("\r\n--{boundary}\r\n"))?;
    let (_, metadata) = metadata.split_once("\r\n\r\n")?;
    let (_, data) = data.split_once("\r\n\r\n")?;
    Some((serde_json::from_str(metadata).ok()?, request.body().slice_ref(data.as_bytes())))
}

fn not_found() -> Failed {
    Failed(404, "notFound", "Not Found".into())
}

fn invalid(what: &str) -> Failed {
    Failed(400, "invalid", format!("The fake does not accept this {what}."))
}

fn denied(denial: Denial, name: &str) -> Failed {
    let object = format!("{}/{name}", GcsFake::BUCKET);
    match denial {
        Denial::TooSoon => {
            Failed(429, "rateLimitExceeded", format!("{object} is being changed too often."))
        }
        Denial::ConditionNotMet => Failed(412, "conditionNotMet", "Precondition Failed".into()),
        Denial::NoSuchObject => Failed(404, "notFound", format!("No such object: {object}")),
    }
}
