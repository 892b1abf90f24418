_target_: own.Points
kind: class
