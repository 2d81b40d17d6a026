//! Signs requests with a shared key, a SAS or a token from Entra. `reqsign` does the signing and the logins.

use http::request::Parts;
use reqsign_azure_storage::{
    AzureCliCredentialProvider, ClientCertificateCredentialProvider,
    ClientSecretCredentialProvider, Credential, ImdsCredentialProvider, RequestSigner,
    WorkloadIdentityCredentialProvider,
};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::{
    Context, ErrorKind, OsEnv, ProvideCredential, ProvideCredentialChain, SignRequest,
};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_file_read_tokio::TokioFileRead;
use reqsign_http_send_reqwest::ReqwestHttpSend;

use crate::store::{Failure, StoreError};
use crate::stores::cached::Fetched;
use crate::stores::credentials::{Credentials, refresh_after};
use crate::stores::errors::{explain, quote};

pub(super) struct Auth {
    /// `None` if tokens come from Entra.
    secret: Option<Credential>,
    pub(super) credentials: Credentials<Credential>,
    context: Context,
    signer: RequestSigner,
}

impl Auth {
    pub(super) fn new(secret: Option<Credential>, client: reqwest::Client) -> Self {
        let context = Context::new()
            .with_env(OsEnv)
            .with_crypto(RustCryptoProvider::new())
            .with_file_read(TokioFileRead)
            .with_command_execute(TokioCommandExecute)
            .with_http_send(ReqwestHttpSend::new(client));
        Self {
            secret,
            credentials: Credentials::new("Azure"),
            context,
            signer: RequestSigner::new(),
        }
    }

    pub(super) async fn sign(&self, request: &mut Parts) -> Result<(), StoreError> {
        let fetch = || {
            let (secret, context) = (self.secret.clone(), self.context.clone());
            async move {
                match secret {
                    Some(value) => Ok(Fetched { value, refresh_after: None }),
                    None => log_in(&context).await,
                }
            }
        };
        let credential = self.credentials.get(fetch).await?;
        let signed =
            self.signer.sign_request(&self.context, request, Some(&credential), None).await;
        // The causes can quote a character of the key.
        signed.map_err(|_| {
            StoreError::new(
                Failure::Rejected,
                "the account key is not base64, or the SAS is not a query",
            )
        })
    }
}

/// A login that the environment asks for is the only one tried, so that its error is the one shown.
async fn log_in(context: &Context) -> Result<Fetched<Credential>, StoreError> {
    let is_set = |name| context.env_var(name).is_some_and(|value| !value.is_empty());
    let found = if is_set("AZURE_CLIENT_SECRET") {
        ClientSecretCredentialProvider::new().provide_credential(context).await
    } else if is_set("AZURE_CLIENT_CERTIFICATE_PATH") {
        ClientCertificateCredentialProvider::new().provide_credential(context).await
    } else if is_set("AZURE_FEDERATED_TOKEN_FILE") {
        WorkloadIdentityCredentialProvider::new().provide_credential(context).await
    } else {
        let chain = ProvideCredentialChain::new().push(AzureCliCredentialProvider::new());
        chain.push(ImdsCredentialProvider::new()).provide_credential(context).await
    };
    match found {
        // Only the server decides that a token has expired.
        Ok(Some(Credential::BearerToken { token, expires_in })) => Ok(Fetched {
            value: Credential::with_bearer_token(&token, None),
            refresh_after: Some(refresh_after(expires_in.map(|at| at.as_system_time()))),
        }),
        Ok(_) => Err(StoreError::new(
            Failure::Rejected,
            "found no Azure credentials; give a key or a SAS, set AZURE_TENANT_ID, AZURE_CLIENT_ID and \
             AZURE_CLIENT_SECRET, or run `az login`",
        )),
        Err(error) => {
            let details = quote(&error.context().join(", "));
            let may_pass = matches!(error.kind(), ErrorKind::Unexpected | ErrorKind::RateLimited)
                || ["http_status: 5", "http_status: 429"].iter().any(|it| details.contains(it));
            let failure = if may_pass { Failure::NotApplied } else { Failure::Rejected };
            Err(StoreError::new(
                failure,
                format!("cannot log in to Entra: {} {details}", explain(&error)),
            ))
        }
    }
}
