import pytest

from firmware_bridge.yaml_text import parse_yaml


def nested(first, repeated):
    levels = (f"a{n + 1}: &a{n + 1} {repeated % ', '.join(9 * [f'*a{n}'])}" for n in range(30))
    return "\n".join([f"a0: &a0 {first}", *levels])


@pytest.mark.parametrize(
    "text", [nested("x", "[%s]"), nested("{x: 1}", "{<<: [%s]}"), nested("[]", "[%s]"), "&a [*a]"]
)
def test_aliases_cannot_fill_the_memory(text):
    with pytest.raises(ValueError, match=r"aliases .* at line"):
        parse_yaml(text)


def test_a_thousand_assets_may_share_their_settings():
    shared = "usual: &usual {rpm: 1780, bearing: '6205', source: {type: tcp, host: bridge}}\n"
    assets = parse_yaml(shared + "".join(f"a{n}: {{<<: *usual, rpm: {n}}}\n" for n in range(1000)))
    assert assets["a999"] == assets["usual"] | {"rpm": 999}
