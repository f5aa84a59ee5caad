"""Prints the median time of a request on a kept connection, in seconds. Usage: requests.py HOST:PORT"""
import http.client
import os
import statistics
import sys
import time

connection = http.client.HTTPSConnection(sys.argv[1])
times = []
for _ in range(500):
    began = time.perf_counter()
    connection.request("GET", "/", headers={"Authorization": "Bearer " + os.environ["GH_TOKEN"]})
    response = connection.getresponse()
    response.read()
    times.append(time.perf_counter() - began)
    if response.status != 200:
        sys.exit(response.reason)
print(statistics.median(times))
