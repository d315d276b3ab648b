"""Downloads from S3 with botocore, which s3fs brings. s3fs itself takes twice the processor."""

from typing import Any

from melmill.base import Json

_TIMEOUTS = {"connect_timeout": 5, "read_timeout": 15}  # s3fs's
_CLIENT_NAMES = {
    "endpoint_url": "endpoint_url",
    "use_ssl": "use_ssl",
    "key": "aws_access_key_id",
    "username": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "password": "aws_secret_access_key",
    "token": "aws_session_token",
}


def completed(options: Json, connections: int) -> Json:
    """With those of fsspec's own config files and variables, which may hold keys."""
    from fsspec.config import conf

    options = conf.get("s3", {}) | conf.get("s3a", {}) | options
    config = {"max_pool_connections": connections} | (options.get("config_kwargs") or {})
    return options | {"config_kwargs": config}


class Downloader:
    def __init__(self, options: Json) -> None:
        """`options` are `completed`, and mean what they do to s3fs."""
        from botocore import UNSIGNED
        from botocore.config import Config
        from botocore.session import Session

        options = {name: value for name, value in options.items() if value is not None}
        config = _TIMEOUTS | options["config_kwargs"]
        config = {name: config[name] for name in config if name in Config.OPTION_DEFAULTS}
        if options.get("anon"):
            config["signature_version"] = UNSIGNED
        named = {_CLIENT_NAMES[name]: options[name] for name in _CLIENT_NAMES if name in options}
        self._client = Session(profile=options.get("profile")).create_client(
            "s3", config=Config(**config), **named | options.get("client_kwargs", {})
        )
        extra: Json = dict(options.get("s3_additional_kwargs", {}))
        if options.get("requester_pays"):
            extra["RequestPayer"] = "requester"
        known = self._client.meta.service_model.operation_model("GetObject").input_shape.members
        self._extra = {name: value for name, value in extra.items() if name in known}

    def get(self, url: str, begin: int, end: int) -> tuple[bytes, Any]:
        """The bytes, and the answer's headers. They have the version, which saves a request."""
        bucket, _, key = url.partition("://")[2].partition("/")
        asked = {"Bucket": bucket, "Key": key, "Range": f"bytes={begin}-{end - 1}"}
        answer = self._client.get_object(**self._extra | asked)
        with answer["Body"]:
            return answer["Body"].read(), answer


def code_of(error: Exception) -> str:
    """Such as `AccessDenied`, if S3 has answered. Its message may repeat a key, of any origin."""
    answer = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    return answer.get("Error", {}).get("Code", "") if isinstance(answer, dict) else ""
