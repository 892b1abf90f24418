# Who repays a loan? The first rule that applies wins, so a later one reads as "else".
goal: repays
rules:
  - name: high income
    if: { income: { above: 975800 } }
    then: { repays: yes }
  - name: owns a house
    if: { house: { is: yes } }
    then: { backing: property }
  - name: married
    if: { married: { is: yes } }
    then: { backing: spouse }
  - name: has backing # builds on what the two rules above conclude
    if: { backing: { known: true } }
    then: { repays: yes }
  - name: otherwise
    then: { repays: no }
