//! Reading the end of a container's log.

use manifest::{ObjectRef, health::Log};

use super::{Session, exchange::Failure, request::Request};

const MOST_BYTES: usize = 256 << 10;

impl Session {
    /// The last `lines` of the log, or why they cannot be had. It tries once.
    pub async fn log_tail(
        &self,
        pod: &ObjectRef,
        log: &Log,
        lines: usize,
    ) -> Result<String, String> {
        let read = async {
            let endpoint = self.locate("v1", "Pod").await?;
            let mut request = Request::about("read the log of", &endpoint, pod)?;
            let query = url::form_urlencoded::Serializer::new(String::new())
                .append_pair("container", &log.container)
                .append_pair("previous", &log.is_previous.to_string())
                .append_pair("tailLines", &lines.to_string())
                .append_pair("limitBytes", &MOST_BYTES.to_string())
                .finish();
            request.path = format!("{}/log?{query}", request.path);
            match self.open(&request).await {
                Ok(body) => Ok(body
                    .collect_bytes()
                    .await
                    .map_err(|error| error.to_string())),
                Err(Failure::Permanent(error)) => Err(error),
                Err(Failure::Transient { cause, .. }) => Ok(Err(cause)),
            }
        };
        let answer = self
            .bounded("read a log", read)
            .await
            .map_err(|error| error.to_string())?;
        let bytes = answer.ok_or("no answer")??;
        // A line that the limit has cut may end in half of a secret, which no redactor would know.
        let whole = match bytes.iter().rposition(|byte| *byte == b'\n') {
            _ if bytes.len() < MOST_BYTES => bytes.len(),
            end => end.unwrap_or(0),
        };
        Ok(String::from_utf8_lossy(&bytes[..whole]).into_owned())
    }
}
