# For rule_files in prometheus.yml. The agent has already held each state steady, so most need no 'for'.
groups:
  - name: gearwatch
    rules:
      - alert: GearwatchAlarm
        expr: >-
          gearwatch_fault_info
          and on (device, asset) gearwatch_state_code == 5
          unless on (device, asset) gearwatch_muted == 1
        labels: {severity: critical}
        annotations:
          summary: "Alarm on {{ $labels.device }}/{{ $labels.asset }}: {{ $labels.fault }}. Act now."

      - alert: GearwatchWarning
        expr: >-
          gearwatch_fault_info
          and on (device, asset) gearwatch_state_code == 4
          unless on (device, asset) gearwatch_muted == 1
        labels: {severity: warning}
        annotations:
          summary: "Warning on {{ $labels.device }}/{{ $labels.asset }}: {{ $labels.fault }}. Plan for it."

      - alert: GearwatchSensorFault
        expr: gearwatch_state_code == 6 unless on (device, asset) gearwatch_muted == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The sensor of {{ $labels.device }}/{{ $labels.asset }} is faulty."

      - alert: GearwatchLittleLifeLeft
        expr: gearwatch_remaining_p10_seconds < 7 * 86400 unless on (device, asset) gearwatch_muted == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.asset }} may fail within a week of running."

      - alert: GearwatchAssetUnheard
        expr: gearwatch_good_quality == 0 and on (instance) gearwatch_broker_connected == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }}/{{ $labels.asset }} is not being checked."

      # It also fires while the gateway is down, since its series are then absent.
      - alert: GearwatchGatewayDeaf
        expr: gearwatch_broker_connected == 0 or absent(gearwatch_broker_connected)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The gateway is down or has no broker, so no alarm can arrive.

      - alert: GearwatchNotificationsStuck
        expr: gearwatch_notifications_waiting > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Notifications have been waiting for {{ $labels.destination }}."
