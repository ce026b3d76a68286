/** Corten's models for Spring AI, and their configuration by Spring Boot. */
package dev.corten.spring;
