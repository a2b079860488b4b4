# Every key of `gearwatch gateway`; docs/gateway.md explains them. Each section is optional, and
# `{}` takes its defaults. Paths are relative to this file.
mqtt:
  url: mqtt://127.0.0.1:1883        # with the other keys of an agent's `mqtt`
state_dir: gateway-state
dashboard_url: http://127.0.0.1:8050   # for links, so give it as their readers reach it

prometheus:
  listen: 127.0.0.1:9464

modbus:
  listen: 127.0.0.1:5020
  assets: [line3/gearbox1, line3/pump]   # 30 registers each, in this order; add new ones at the end
  word_order: big
  # allow: [192.0.2.20, 192.0.2.32/28]   # needed beyond loopback

opcua:
  listen: 127.0.0.1:4840
  # cert_file: gateway.pem               # these three are needed beyond loopback
  # key_file: gateway-key.pem
  # client_cert_files: [scada.der]

sparkplug:
  group: plant1
  node: gearwatch
  # primary_host: scada
  # mqtt: {url: "mqtts://scada.example"}   # if it has another broker

home_assistant:
  discovery_prefix: homeassistant
  node: gateway
  levels_every_s: 10
  # mqtt: {url: "mqtt://homeassistant.example"}

# notify:
#   - {url_env: TEAMS_URL, at_least: warning}
#   - {url_file: pager.txt, at_least: alarm, most_an_hour: 60}

# inputs:
#   - topic: plc/line3/speed
#     modbus: {host: 192.0.2.9, port: 502, unit: 1, register: 40, table: holding, type: int16, word_order: big}
#     scale: 0.1
#     offset: 0
#     every_s: 1
#   - topic: plc/line3/load
#     opcua:
#       url: opc.tcp://192.0.2.10:4840
#       node: ns=3;s=Line3.Load
#       username: gearwatch
#       password_file: plc-password.txt    # or password_env
#       cert_file: gateway.pem
#       key_file: gateway-key.pem
#       server_cert_file: plc.der
