"""Runs, calibrations and trainings in words and pictures. Reports import no job."""
