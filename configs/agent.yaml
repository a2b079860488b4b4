# gearwatch run agent.yaml
# Paths are relative to this file. Commented keys are optional; the limits and delays are defaults.
device: line3
state_dir: state                 # baselines, findings and the outbox
# outbox_mb: 500                 # default: a week of telemetry
# runtime: auto                  # or tensorrt, cuda or cpu
# captures:                      # the signal around each new warning or alarm
#   before_s: 3
#   after_s: 2
#   store_mb: 200
#   routine_every_s: 86400       # to compare with; null for none
#   routine_every_s: 86400       # to compare with; null for none
# updates:
#   trusted_keys: [plant.pub]    # without a key, every update is refused
#   groups: [hall2]
#   probation_s: 600
#   probation_windows: 30

mqtt:
  url: mqtt://127.0.0.1:1883     # mqtts:// verifies the broker's certificate
  # protocol: auto               # or 5, or 3.1.1
  # username: line3
  # password_file: mqtt.password # or password_env: MQTT_PASSWORD
  # ca_file: plant-ca.pem
  # cert_file: line3.pem
  # key_file: line3.key
  # keepalive_s: 15

assets:
  gearbox1:
    source:
      # For a sensor, replace the two lines below; docs/sources.md has all types and keys.
      # {type: serial, port: /dev/ttyACM0}       {type: tcp, host: 192.0.2.7, port: 5025}
      # {type: iio, device: adxl355}             {type: audio, device: 333D01}
      type: simulated
      faults: [{fault: outer_race, component: input.drive_end, start_s: 60, grow_s: 300}]
    rpm: 1780                    # of the first shaft; or, where it varies,  rpm_range: [600, 1800]
    drivetrain:                  # or just:  bearing: "6205"
      - {shaft: input, bearings: {drive_end: "6205", far_end: "6204"}}
      - {shaft: output, from: input, teeth: "32:80", bearings: {load_side: "6207"}}
    # line_hz: 50                # the mains; docs/machines.md has poles, belts, vanes and pistons
    # catalogue: bearings.yaml   # your own bearings
    # points: {motor: {channels: {horizontal: 0}, near: [input.drive_end]}}
    # model: site.gwm            # left out: the built-in model
    # machine_class: gear_vr5    # applies ISO 20816 velocity zones
    # tachometer: {channel: 3, pulses_per_turn: 1}
    # snapshot_every_s: 600      # one snapshot this often, instead of all the time
    # trigger: {channel: 0, level: 0.5}   # or one window per stroke
    # rpm_topic: plc/line3/speed # or {topic: plc/line3, field: drive.hz, scale: 29.6}
    # load_topic: plc/line3/load # in percent
    # topic_timeout_s: 60        # after this long without a value, the feed has failed
    # telemetry_every_s: 1
    limits:
      change_db: 2.5             # one band that rises by twice this is a notice
      level_change_db: 4.5       # a mean rise of all bands by this is a warning
      line_rise_db: 7            # and so is a shaft's or gear's own line that rises by this
      drift_db: 3                # how far the normal may follow warm-up and the seasons
      alarm_rise_db: 16          # the overall level against the baseline
      alarm_fault_rise_db: 6     # the same, where named impacts are the cause
      alarm_surge_db: 3.5        # the mean of all bands against its recent level
      failed_rise_db: 20         # the mean rise of all bands at which health is 0
      stopped_drop_db: 18
      stopped_below_rpm: 1
      warning_kurtosis: 9
      alarm_tone_mm_s: 18
      acceleration_zones_g: [2.5, 5]   # the RMS levels of a warning and of an alarm
      # velocity_band_hz: [10, 1000]
      # velocity_zones_mm_s: [2.3, 4.5, 7.1]
    delays:
      raise_windows: 3           # of the last 5
      change_windows: 5          # of the last 9,
      change_s: 30               # and for this long
      clear_windows: 20
      settling_s: 60             # how long a start or a change of speed may go unjudged
      learning_s: 600
      learning_windows: 30
