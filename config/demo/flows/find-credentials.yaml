nodes:
  scan:
    tool: workspace__grep
    arguments:
      exclude: /flightdeck-report.md
      limit: 100
      # Every line matches this, so the server returns places and no text.
      hide: "^"
      # The last branch is what stands in place of a secret that Flightdeck knows.
      pattern: |
        (?x)
          -----BEGIN[A-Z\x20]*PRIVATE\x20KEY
        | (?-u:\b) (AKIA|ASIA) [0-9A-Z]{16}
        | (?-u:\b) (gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[rs]k_(live|test)_|AIza) [[:word:]-]{16,}
        | (?-u:\b) eyJ [[:word:]-]{8,} \.eyJ
        | :// [^/\s:@]* : [^/\s@$<{]{3,} @
        | (?i: bearer ) \s+ [[:word:].~+/-]{20,}
        | (PASSWORD|PASSWD|SECRET|TOKEN|_KEY) = [^\s$<{"']{6,}
        | (?i: password|passwd|secret|token|(api|access|secret|private)[_-]?key ) ["']? \s* (:=|=>|[:=]) \s*
          ( ["'] [^\s"'$<{] [^\s"']{5,} ["'] | [[:word:]+/!@-]{5,} [0-9] | [[:word:]+/!@-]* [0-9] [[:word:]+/!@-]{4,} )
        | (?i: password|passwd ) \s* [:=] \s* [[:alnum:]]{8,} \s* $
        | \[flightdeck:redacted\]

  publish:
    needs: [scan]
    tool: publish_artifact
    arguments:
      name: credentials.md
      summary: "{{ nodes.scan.json.total | counted('line') }} to check"
      content: &section |
        {% set scan = nodes.scan.json %}
        {{ scan.total | counted('line') }} that {{ 'looks like a credential' if scan.total == 1 else 'look like credentials' }}{{ ', in ' ~ scan.files | counted('file') if scan.total else '' }}.

        {% for match in scan.matches %}
        - {{ (match.path ~ ':' ~ match.line) | replace('flightdeck:redacted', 'redacted') | code }}
        {% endfor %}
        {% if scan.total > scan.matches | length %}
        - and {{ scan.total - scan.matches | length }} more
        {% endif %}
        {% if scan.matches %}

        {% endif %}
        Only places are given. Patterns found them, and patterns both miss credentials and flag harmless lines.
        {{ scan.searched | counted('text file') }} searched.
        {%- for key, noun in [['binary', 'binary file'], ['private', 'private file'], ['denied', 'denied path'], ['unreadable', 'unreadable path']] if scan.skipped[key] %}{{ ' Not searched: ' if loop.first else ', ' }}{{ scan.skipped[key] | counted(noun) }}{{ '.' if loop.last else '' }}{% endfor +%}

result: *section
