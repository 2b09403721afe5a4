#pragma once

#include <array>
#include <cmath>

template <class T>
struct Vector {
  T x, y, z;
  Vector operator+(const Vector& o) const { return {x + o.x, y + o.y, z + o.z}; }
  Vector operator*(const T& k) const { return {x * k, y * k, z * k}; }
};

template <class T>
Vector<T> cross(const Vector<T>& a, const Vector<T>& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

template <class T>
Vector<T> scaled(const Vector<T>& a, const Vector<T>& b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }

template <class T>
T dot(const Vector<T>& a, const Vector<T>& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

template <class T>
Vector<T> turned(const Vector<T>& p, const Vector<T>& axis, const T& angle) {
  using std::cos, std::sin;
  return p * cos(angle) + cross(axis, p) * sin(angle) + axis * (dot(axis, p) * (1.0 - cos(angle)));
}

template <class T>
struct Link {
  Vector<T> origin, axis, centre, inertia;  // the inertia is about the centre
  T mass;
};

template <class T>
std::array<T, 3> torques(const std::array<T, 3>& q, const std::array<T, 3>& v, const std::array<T, 3>& a) {
  const auto at = [](double x, double y, double z) { return Vector<T>{T(x), T(y), T(z)}; };
  const Link<T> links[] = {
      {at(0, 0, 0.1), at(0, 0, 1), at(0, 0, 0.1), at(0.02, 0.02, 0.01), T(3.0)},
      {at(0, 0.05, 0.2), at(0, 1, 0), at(0.2, 0, 0), at(0.004, 0.03, 0.028), T(2.0)},
      {at(0.4, 0, 0), at(0, 1, 0), at(0.15, 0.02, 0), at(0.002, 0.012, 0.011), T(1.1)},
  };
  Vector<T> spin = at(0, 0, 0), spin_rate = spin, acceleration = at(0, 0, 9.81), forces[3], moments[3];
  for (int i = 0; i < 3; ++i) {
    const Link<T>& link = links[i];
    const auto carried = [&](const Vector<T>& p) { return acceleration + cross(spin_rate, p) + cross(spin, cross(spin, p)); };
    acceleration = turned<T>(carried(link.origin), link.axis, -q[i]);
    spin = turned<T>(spin, link.axis, -q[i]);
    spin_rate = turned<T>(spin_rate, link.axis, -q[i]) + link.axis * a[i];
    spin = spin + link.axis * v[i];
    forces[i] = carried(link.centre) * link.mass;
    moments[i] = scaled(link.inertia, spin_rate) + cross(link.centre, forces[i]);
  }
  for (int i = 2; i > 0; --i) {
    const Vector<T> force = turned(forces[i], links[i].axis, q[i]);
    forces[i - 1] = forces[i - 1] + force;
    moments[i - 1] = moments[i - 1] + turned(moments[i], links[i].axis, q[i]) + cross(links[i].origin, force);
  }
  return {dot(links[0].axis, moments[0]), dot(links[1].axis, moments[1]), dot(links[2].axis, moments[2])};
}
