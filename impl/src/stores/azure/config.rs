//! From `az://container/prefix?options` and the environment to an account and its credentials.

use std::env;

use reqsign_azure_storage::Credential;
use url::Url;

use crate::stores::http::endpoint;
use crate::stores::url::{OpenError, Options, StoreUrl};

const CONNECTION_STRING: &str = "AZURE_STORAGE_CONNECTION_STRING";
/// The emulator's account, whose key Microsoft publishes.
const EMULATOR: &str = "AccountName=devstoreaccount1;BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1;\
    AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

pub(super) struct Account {
    pub(super) endpoint: Url,
    /// `None` if tokens are to come from Entra.
    pub(super) secret: Option<Credential>,
}

/// What one source says of an account. Sources are never mixed, or a key could go to another's server.
#[derive(Default)]
struct Parts {
    name: Option<String>,
    key: Option<String>,
    sas: Option<String>,
    endpoint: Option<String>,
}

impl Account {
    pub(super) fn of(url: &StoreUrl<'_>, options: &Options) -> Result<Self, OpenError> {
        let option = |name| options.get(name).map(str::to_owned);
        let variable = |names: &[&str]| {
            let values = names.iter().filter_map(|name| env::var(name).ok());
            values.map(|text| text.trim().to_owned()).find(|text| !text.is_empty())
        };
        let (user, key) = url.login()?.unzip();
        let (name, sas) = (user.or(option("account")), option("sas"));
        let usual = variable(&["AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"]);
        let connection = variable(&[CONNECTION_STRING]).map(|it| Parts::parse(&it)).transpose()?;
        let is_meant = |other: &Option<String>| name.is_none() || name == *other;
        let mut parts = match connection.filter(|parts| is_meant(&parts.name)) {
            _ if key.is_some() || sas.is_some() => {
                Parts { name: name.or(usual), key, sas, endpoint: None }
            }
            Some(parts) => parts,
            None if is_meant(&usual) || usual.is_none() => Parts {
                name: name.or(usual),
                key: variable(&["AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"]),
                sas: variable(&["AZURE_STORAGE_SAS_TOKEN"]),
                endpoint: None,
            },
            None => Parts { name, ..Parts::default() },
        };
        parts.endpoint = option("endpoint").or(parts.endpoint);
        parts.into_account()
    }
}

impl Parts {
    /// No message quotes any of `text`.
    fn parse(text: &str) -> Result<Self, OpenError> {
        let pairs = text.split(';').map(str::trim).filter(|pair| !pair.is_empty());
        let pairs: Option<Vec<_>> = pairs.map(|pair| pair.split_once('=')).collect();
        let pairs = pairs.ok_or_else(|| {
            OpenError::new(format!("{CONNECTION_STRING} must be Name=value;Name=value"))
        })?;
        let field = |name: &str| {
            let pair = pairs.iter().find(|pair| pair.0.trim().eq_ignore_ascii_case(name))?;
            Some(pair.1.trim().to_owned())
        };
        if field("UseDevelopmentStorage").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
            return Self::parse(EMULATOR);
        }
        let name = field("AccountName");
        let usual = name.as_ref().map(|name| {
            let protocol = field("DefaultEndpointsProtocol").unwrap_or("https".to_owned());
            let suffix = field("EndpointSuffix").unwrap_or("core.windows.net".to_owned());
            format!("{protocol}://{name}.blob.{suffix}")
        });
        let (key, sas) = (field("AccountKey"), field("SharedAccessSignature"));
        Ok(Self { name, key, sas, endpoint: field("BlobEndpoint").or(usual) })
    }

    fn into_account(self) -> Result<Account, OpenError> {
        let is_name =
            |name: &String| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric());
        let name = self.name.filter(is_name).map(|name| name.to_ascii_lowercase()).ok_or_else(|| {
            OpenError::new(format!(
                "name the storage account, which is letters and digits: set {CONNECTION_STRING} or \
                 AZURE_STORAGE_ACCOUNT, or add account=NAME to the URL"
            ))
        });
        let endpoint = match self.endpoint {
            Some(given) => endpoint("endpoint", &given)?,
            None => {
                endpoint("account", &format!("https://{}.blob.core.windows.net", name.clone()?))?
            }
        };
        if endpoint.as_str().split(['.', '/']).any(|part| part.ends_with("-secondary")) {
            return Err(OpenError::new("a secondary endpoint shows old records; use the primary"));
        }
        let secret = match (self.key.filter(|key| !key.is_empty()), self.sas) {
            (Some(key), _) => Some(Credential::with_shared_key(&name?, &key)),
            (None, Some(sas)) => Some(Credential::with_sas_token(&sas)),
            (None, None) if endpoint.scheme() == "https" => None,
            (None, None) => {
                return Err(OpenError::new(
                    "Entra tokens need https; over http, give a key or a SAS",
                ));
            }
        };
        Ok(Account { endpoint, secret })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connection_strings_name_their_endpoint_and_secret() {
        for (text, endpoint, has_key) in [
            ("AccountName=a;AccountKey=aw==", "https://a.blob.core.windows.net/", true),
            (
                " accountname=A ; ACCOUNTKEY=aw==;EndpointSuffix=x.test;\r\n",
                "https://a.blob.x.test/",
                true,
            ),
            (
                "BlobEndpoint=https://b.test/;SharedAccessSignature=sv=1&sig=x",
                "https://b.test/",
                false,
            ),
            ("UseDevelopmentStorage=true", "http://127.0.0.1:10000/devstoreaccount1", true),
        ] {
            let account = Parts::parse(text).unwrap().into_account().unwrap();
            assert_eq!(account.endpoint.as_str(), endpoint);
            assert_eq!(matches!(account.secret.unwrap(), Credential::SharedKey { .. }), has_key);
        }
    }
}
