"""Where the tracking store is, worked out without calling it."""

import os
import re

import mlflow
from mlflow.legacy_databricks_cli.configure.provider import ProfileConfigProvider
from mlflow.utils import databricks_utils
from mlflow.utils.uri import get_db_info_from_uri, is_databricks_uri

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_QUERY = re.compile(r"(?i)([?&;][\w-]*(?:password|pwd|token|secret|key|sig)\w*=)[^&;\s]+")


def without_credentials(text: str) -> str:
    """Remove the user, the password and secret parameters from each address in a text."""
    # A password may hold a slash, which would hide the end of it from the pattern.
    if credentials := re.match(r"[\w+]+://([^/]*:.*@)", mlflow.get_tracking_uri()):
        text = text.replace(credentials[1], "")
    return _SECRET_QUERY.sub(r"\1…", _USER_INFO.sub("", text))


def on_databricks() -> bool:
    return bool(is_databricks_uri(mlflow.get_tracking_uri()))


def server_address() -> str | None:
    """Return the web address of the tracking server or workspace, if the store has one."""
    uri = mlflow.get_tracking_uri()
    if uri.startswith(("http://", "https://")):
        return re.split("[?#]", without_credentials(uri))[0].rstrip("/")
    host = _workspace_host(uri) if is_databricks_uri(uri) else None
    if not host:
        return None
    host = re.split("[?#]", without_credentials(host))[0].rstrip("/")
    return host if "://" in host else f"https://{host}"


def _workspace_host(uri: str) -> str | None:
    profile, secret_prefix = get_db_info_from_uri(uri)
    if secret_prefix:
        return databricks_utils.get_workspace_info_from_databricks_secrets(uri)[0]  # type: ignore[no-any-return]
    if not profile:
        if databricks_utils.is_in_databricks_runtime():
            return databricks_utils.get_workspace_url()  # type: ignore[no-any-return]
        if host := os.environ.get("DATABRICKS_HOST"):
            return host
    config = ProfileConfigProvider(
        profile or os.environ.get("DATABRICKS_CONFIG_PROFILE")
    ).get_config()
    return config.host if config else None
