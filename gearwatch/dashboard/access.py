"""Who may use the dashboard, and keeping other sites away from it."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from flask import Flask, Response, request

_HEADERS = {
    # Plotly sets styles from script. Nothing is loaded from, or sent to, anywhere else.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def guard(app: Flask, token: str | None) -> None:
    @app.before_request
    def refusal() -> Response | None:
        if token and not _has_token(token):
            challenge = {"WWW-Authenticate": 'Basic realm="gearwatch", charset="UTF-8"'}
            return _refuse(401, "Give the token as the password, with any user name.", challenge)
        # Another site can point its own name at 127.0.0.1, and would then count as this one.
        if not token and not is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            return _refuse(403, "Under any name but localhost, the dashboard needs --token-file.")
        if request.method not in ("GET", "HEAD") and not _is_from_this_site():
            return _refuse(403, "Only the dashboard's own pages may post to it.")
        return None

    @app.after_request
    def protected(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def _has_token(token: str) -> bool:
    given = request.authorization
    offered = (given.token or given.password or "") if given else ""
    return hmac.compare_digest(offered.encode(errors="replace"), token.encode())


def _is_from_this_site() -> bool:
    """Browsers send Sec-Fetch-Site only to HTTPS and loopback, but Origin with every post."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    return request.headers.get("Origin", "").partition("://")[2] == request.host


def _refuse(status: int, text: str, headers: dict[str, str] | None = None) -> Response:
    return Response(text, status, headers, mimetype="text/plain")
